# SIMD physics against MuJoCo's own and EnvPool's. Small actions keep the feet on the floor, which
# makes more contacts than random ones do.
env.id: [Ant-v5, HalfCheetah-v5, Walker2d-v5]
env.action_scale: [1.0, 0.1]
method: [envpool_sync, envpool_async, native_sync, lanes]
workers: cpus
duration: 1
warmup: 0.5
repeats: 3
