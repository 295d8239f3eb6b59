# A curve for each method, from one worker to all CPUs.
env: [cartpole, ant, pong]
method: [forloop, subprocess, native_sync, native_async, native_numa]
workers: doubling(cpus)
duration: 2
warmup: 0.5
repeats: 5
rules:
  - when: {method: forloop}
    workers: 1
  - when: {method: native_numa, numa_nodes: 1}  # on one node it is native_async
    skip: true
