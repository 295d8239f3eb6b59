add_library(es_wrapped OBJECT chains.c family.c mixed.c)
# Without errno, the compiler can take several square roots at once.
target_compile_options(es_wrapped PRIVATE -fno-math-errno)
target_sources(es_core PRIVATE $<TARGET_OBJECTS:es_wrapped>)
