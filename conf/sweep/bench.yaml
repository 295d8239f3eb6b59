# The README's table, on all CPUs, in about 30 minutes. Each side gets several settings, and the
# table takes its best.
env: [cartpole, ant, pong]
method:
  - forloop
  - subprocess
  - ale_vector
  - mujoco_batch
  - envpool_sync
  - envpool_async
  - envpool_numa
  - native_sync
  - native_async
  - native_numa
  - native_auto
  - separate
  - lanes
workers: cpus
duration: 0.5
warmup: 0.15
repeats: 12
rules:
  - when: {method: forloop}
    workers: 1
  - when: {method: [envpool_numa, native_numa, native_auto], numa_nodes: 1}
    skip: true
  - when: {method: [lanes, mujoco_batch], family: [classic, atari, dm_control, python]}
    skip: true
  - when: {method: ale_vector, family: [classic, mujoco, dm_control, python]}
    skip: true

  - when: {method: [envpool_sync, native_sync, separate]}
    num_envs: 64 * workers
  - when: {method: [envpool_async, envpool_numa, native_async, native_numa, native_auto]}
    num_envs: 96 * workers
    batch_size: max(1, num_envs // 3)
  - when: {method: [envpool_async, envpool_numa]}
    num_envs: 12 * workers, 96 * workers
  - when: {method: lanes}
    num_envs: 256 * workers

  - when: {family: atari, method: [envpool_sync, native_sync, separate]}
    num_envs: 16 * workers
  - when: {family: atari, method: [envpool_async, envpool_numa]}
    num_envs: 3 * workers, 12 * workers
  - when: {family: atari, method: [native_async, native_numa, native_auto]}
    num_envs: 12 * workers

  - when: {family: classic, method: envpool_sync}
    num_envs: 2048 * workers
  - when: {family: classic, method: [envpool_async, envpool_numa]}
    num_envs: 384 * workers, 3072 * workers
  - when: {family: classic, method: [native_sync, separate]}
    num_envs: 8192 * workers
  - when: {family: classic, method: [native_async, native_numa, native_auto]}
    num_envs: 12288 * workers

  # On so cheap an env EnvPool's threads contend, and one of them beats several.
  - when: {family: classic, method: [envpool_sync, envpool_async, envpool_numa]}
    add: true
    method.options.threads: 1
    num_envs: 6144
  - when: {family: atari, method: envpool_async}
    add: true
    method.options.pin: true
    num_envs: 12 * workers
  - when: {family: mujoco, method: envpool_async}
    add: true
    method.options.pin: true
    num_envs: 96 * workers

  # One env, against the for-loop's one.
  - when: {family: mujoco, method: [forloop, native_sync]}
    add: true
    workers: 1
    num_envs: 1

  # The pools again, with the calling thread busy before each step as a policy would keep it.
  - when: {method: [envpool_sync, envpool_async, native_sync, native_async, lanes, mujoco_batch]}
    add: true
    pause: 500us
  - when: {family: classic, method: envpool_async}
    add: true
    pause: 500us
    method.options.threads: 1
    num_envs: 6144

  # Enough to know each headline ratio to 5% on a shared host. On CartPole, EnvPool's rate follows
  # how far apart the host has put the CPUs.
  - when: {family: classic}
    repeats: 40
  - when: {method: [forloop, subprocess, ale_vector, separate]}
    repeats: 6
