# A curve for each method, from one worker to all CPUs.
env: [cartpole, ant, pong]
method:
  - forloop
  - subprocess
  - process
  - process_async
  - process_numa
  - native_sync
  - native_async
  - native_numa
  - native_auto
workers: doubling(cpus)
duration: 2
warmup: 0.5
repeats: 5
rules:
  - when: {method: forloop}
    workers: 1
  # On one node these are the async ones.
  - when: {method: [native_numa, native_auto, process_numa], numa_nodes: 1}
    skip: true
  # Those envs are in C.
  - when: {method: [process, process_async, process_numa], family: [classic, mujoco, atari, dm_control]}
    skip: true
  - when: {runs: false}
    skip: true
