add_library(es_classic OBJECT acrobot.c cartpole.c classic.c mountain_car.c pendulum.c)
# The references call sin, cos and pow one by one; sincos or x * x may round differently.
target_compile_options(es_classic PRIVATE
  -fno-builtin-sin -fno-builtin-cos -fno-builtin-pow -fno-builtin-powf)
target_sources(es_core PRIVATE $<TARGET_OBJECTS:es_classic>)
