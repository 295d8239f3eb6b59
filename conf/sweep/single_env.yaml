# One env on one CPU, against plain Python: Gymnasium, ale-py and dm_control.
env: [pong, ant, cheetah_run]
method: [forloop, envpool_sync, native_sync]
workers: 1
num_envs: 1
duration: 2
warmup: 0.5
repeats: 3
