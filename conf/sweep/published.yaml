# The sweep of EnvPool's benchmark page (https://github.com/sail-sg/envpool), with its batch
# shapes, and envscale's pools in the same shapes. The worker counts are the hardware profile's.
env: [pong, ant]
method:
  - forloop
  - subprocess
  - envpool_sync
  - envpool_async
  - envpool_numa
  - native_sync
  - native_async
  - native_numa
  - native_auto
workers: profile_workers
num_envs: workers
duration: 5
warmup: 1
repeats: 3
rules:
  - when: {method: [envpool_async, envpool_numa, native_async, native_numa, native_auto]}
    num_envs: 3 * workers
    batch_size: max(1, num_envs // 3)
  - when: {method: [envpool_numa, native_numa, native_auto]}
    workers: max(numa_nodes, profile_workers)
  - when: {method: [envpool_numa, native_numa, native_auto], numa_nodes: 1}
    skip: true
