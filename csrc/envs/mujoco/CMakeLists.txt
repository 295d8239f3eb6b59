target_sources(es_core PRIVATE
  arms.c cheetah_run.c engine.c guard.c locomotion.c numpy_math.c pendulums.c rules.c)
