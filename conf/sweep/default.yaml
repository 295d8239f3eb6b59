# A first look at this machine, in about two minutes.
env: [cartpole, ant, pong]
method: [forloop, subprocess, native_sync, native_async]
workers: 1, max(1, cpus // 2), cpus
duration: 0.8
warmup: 0.2
repeats: 3
rules:
  - when: {method: forloop}  # it uses one CPU, however many it is given
    workers: 1
