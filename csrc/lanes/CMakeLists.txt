target_sources(es_core PRIVATE collision/hfield.c collision/narrow.c env_params.c lanes.c params.c
               invweight.c ray/scene.c)
es_add_simd_sources(ray SOURCES ray/cast.c)
set_source_files_properties(collision/hfield.c TARGET_DIRECTORY es_core
                            PROPERTIES COMPILE_OPTIONS -fno-math-errno)
# UNROLLED is a hint, and Clang reports each triangular loop that it leaves rolled.
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
# GCC spills fewer vectors if it orders the instructions first, which on x86 it does only if asked.
es_add_simd_sources(lanes SOURCES planar.c spatial.c OPTIONS -fno-math-errno
                    $<$<C_COMPILER_ID:GNU>:-fschedule-insns>
                    $<$<C_COMPILER_ID:GNU>:-fsched-pressure>)

# Steppers that only tests/test_lanes.c uses.
function(es_add_lanes_variant name)
  add_library(lanes_${name} OBJECT planar.c spatial.c)
  target_compile_options(lanes_${name} PRIVATE -DES_SIMD_SUFFIX=${name} ${ARGN})
  target_sources(es_core PRIVATE $<TARGET_OBJECTS:lanes_${name}>)
endfunction()

if(NOT SKBUILD)
  es_add_lanes_variant(searching -DFULL_STEPS=1)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    es_add_lanes_variant(emulated -Wno-psabi -include tests/avx512_emulation.h)
  endif()
endif()
