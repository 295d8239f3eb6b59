# A first look at this machine, in under two minutes.
env: [cartpole, ant, pong]
method: [forloop, subprocess, process, native_sync, native_async, lanes]
workers: 1, max(1, cpus // 2), cpus
duration: 0.41
turn: 0.05
warmup: 0.02
repeats: 5
rules:
  - when: {method: forloop}  # it uses one CPU, however many it is given
    workers: 1
  - when: {method: native_async}  # native_sync shows how the pool scales
    workers: cpus
  - when: {method: process, family: [classic, mujoco, atari, dm_control]}  # C has those
    skip: true
  - when: {family: python}  # a single env, of which nothing is known
    duration: 1
    warmup: 0.2
  - when: {runs: false}
    skip: true
