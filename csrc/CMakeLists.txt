# Under pip this builds the Python module. On its own it builds the C tests:
#   cmake -S csrc -B build/thread -DES_SANITIZE=thread && cmake --build build/thread
#   ctest --test-dir build/thread
cmake_minimum_required(VERSION 3.26)
project(envscale C)

set(ES_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")
option(ES_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

# A fused multiply-add rounds differently from the references.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off $<$<BOOL:${ES_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(. include)
if(ES_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=${ES_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ES_SANITIZE})
endif()

add_library(es_core STATIC common/simd.c)
target_link_libraries(es_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# Compiles the sources once per vector path, with ES_SIMD_SUFFIX set (see common/simd.h).
function(es_add_simd_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  set(paths portable)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND paths avx2 avx512)
  endif()
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  foreach(path ${paths})
    add_library(${name}_${path} OBJECT ${arg_SOURCES})
    target_compile_options(${name}_${path} PRIVATE ${${path}_flags} ${arg_OPTIONS})
    target_compile_definitions(${name}_${path} PRIVATE ES_SIMD_SUFFIX=${path})
    target_sources(es_core PRIVATE $<TARGET_OBJECTS:${name}_${path}>)
  endforeach()
endfunction()

# Each family's folder adds its sources to es_core, and declares for Python in its api.h.
file(GLOB part_lists CONFIGURE_DEPENDS os/CMakeLists.txt ipc/CMakeLists.txt
     pool/CMakeLists.txt wrappers/CMakeLists.txt
     xla/CMakeLists.txt lanes/CMakeLists.txt batch/CMakeLists.txt
     program/CMakeLists.txt envs/*/CMakeLists.txt)
foreach(part_list ${part_lists})
  get_filename_component(folder ${part_list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

if(SKBUILD)
  if(NOT IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/../src/envscale/launcher)
    message(FATAL_ERROR "src/envscale/launcher is not a link: clone with core.symlinks=true")
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  file(GLOB family_headers CONFIGURE_DEPENDS envs/*/api.h)
  list(APPEND family_headers ${CMAKE_CURRENT_SOURCE_DIR}/lanes/ray/api.h
       ${CMAKE_CURRENT_SOURCE_DIR}/lanes/api.h ${CMAKE_CURRENT_SOURCE_DIR}/batch/api.h)
  file(GLOB core_headers CONFIGURE_DEPENDS common/api.h ipc/api.h pool/api.h wrappers/api.h
       program/api.h python/api.h xla/api.h)
  add_custom_command(
    OUTPUT native.c
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/binding.py native.c
            ${core_headers} ${family_headers}
    DEPENDS binding.py include/envscale/family.h ${core_headers} ${family_headers})
  python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI native.c python/final_rows.c
                     python/step_array.c)
  set_source_files_properties(native.c PROPERTIES COMPILE_OPTIONS -w)  # cffi's code, not ours
  target_link_libraries(_native PRIVATE es_core)
  install(TARGETS _native DESTINATION envscale)
  install(DIRECTORY include DESTINATION envscale)
  if(NOT SKBUILD_STATE STREQUAL "editable")
    execute_process(
      COMMAND ${Python_EXECUTABLE} -P ${CMAKE_CURRENT_SOURCE_DIR}/../src/envscale/system/revision.py
      OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/revision.txt COMMAND_ERROR_IS_FATAL ANY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/revision.txt DESTINATION envscale)
  endif()
else()
  enable_testing()
  file(GLOB test_sources CONFIGURE_DEPENDS tests/test_*.c)
  foreach(source ${test_sources})
    get_filename_component(test ${source} NAME_WE)
    add_executable(${test} ${source})
    target_link_libraries(${test} PRIVATE es_core)
    add_test(NAME ${test} COMMAND ${test})
    set_tests_properties(${test} PROPERTIES TIMEOUT 300)
  endforeach()
endif()
