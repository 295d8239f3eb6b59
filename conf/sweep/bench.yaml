# The README's table: every method on all CPUs. Each side gets several batch shapes, and the
# table takes its best.
env: [cartpole, ant, pong]
method:
  - forloop
  - subprocess
  - ale_vector
  - envpool_sync
  - envpool_async
  - envpool_numa
  - native_sync
  - native_async
  - native_numa
  - lanes
workers: cpus
duration: 1
warmup: 0.25
repeats: 3
rules:
  - when: {method: forloop}
    workers: 1
  - when: {method: [envpool_numa, native_numa], numa_nodes: 1}
    skip: true
  - when: {method: lanes, family: [classic, atari, dm_control, python]}
    skip: true
  - when: {method: ale_vector, family: [classic, mujoco, dm_control, python]}
    skip: true

  - when: {method: [envpool_sync, native_sync]}
    num_envs: 8 * workers, 64 * workers
  - when: {method: [envpool_async, envpool_numa, native_async, native_numa]}
    num_envs: 12 * workers, 96 * workers
    batch_size: max(1, num_envs // 3)
  - when: {method: lanes}
    num_envs: 64 * workers, 256 * workers

  - when: {family: classic, method: envpool_sync}
    num_envs: 256 * workers, 2048 * workers
  - when: {family: classic, method: [envpool_async, envpool_numa]}
    num_envs: 384 * workers, 3072 * workers
  - when: {family: classic, method: native_sync}
    num_envs: 2048 * workers, 8192 * workers
  - when: {family: classic, method: [native_async, native_numa]}
    num_envs: 3072 * workers, 12288 * workers
