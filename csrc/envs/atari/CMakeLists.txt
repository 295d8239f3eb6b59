add_library(es_atari OBJECT
  cartridge.c console.c controls.c cpu.c decode.c episode.c family.c frame.c game.c interpolate.c
  menus.c observation.c predecoded.c resize_plan.c rules.c single.c special_rules.c
  translate.c translate_instruction.c translate_memory.c translate_tia.c video_tables.c
  wrappers.c)
target_sources(es_core PRIVATE $<TARGET_OBJECTS:es_atari>)
es_add_simd_sources(es_atari_vectors SOURCES shrink.c video.c OPTIONS -Wno-psabi)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # These passes merge the handlers' jumps into one, or keep the 6507's registers in a vector.
  set_source_files_properties(predecoded.c PROPERTIES
    COMPILE_OPTIONS "-fno-gcse;-fno-crossjumping;-fno-tree-vectorize")
endif()
target_compile_options(es_atari PRIVATE -Wno-psabi)
