# A first look at this machine, in about two minutes.
env: [cartpole, ant, pong]
method: [forloop, subprocess, process, native_sync, native_async]
workers: 1, max(1, cpus // 2), cpus
duration: 0.16
turn: 0.02
warmup: 0.02
repeats: 6
rules:
  - when: {method: forloop}  # it uses one CPU, however many it is given
    workers: 1
  - when: {method: process, family: [classic, mujoco, atari, dm_control]}  # C has those
    skip: true
  - when: {runs: false}
    skip: true
