# How well one pool's threads use the CPUs: against one thread, and against as many one-thread
# processes, which share nothing. Ant is also stepped with a pause, in which workers may sleep.
env: [cartpole, ant, pong]
method: [native_sync, separate]
workers: 1, cpus
duration: 1
warmup: 0.2
repeats: 6
rules:
  - when: {method: separate}
    workers: cpus
  - when: {family: classic}
    num_envs: 16384 * workers
  - when: {family: mujoco}
    num_envs: 64 * workers
  - when: {family: atari}
    num_envs: 32 * workers
  - when: {family: mujoco, method: native_sync}
    add: true
    pause: 500us
