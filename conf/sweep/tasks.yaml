# Every task shared with EnvPool, apart from Atari and those of `bench`.
env.id:
  - Acrobot-v1
  - MountainCar-v0
  - MountainCarContinuous-v0
  - Pendulum-v1
  - HalfCheetah-v5
  - Hopper-v5
  - Humanoid-v5
  - HumanoidStandup-v5
  - InvertedDoublePendulum-v5
  - InvertedPendulum-v5
  - Pusher-v5
  - Reacher-v5
  - Swimmer-v5
  - Walker2d-v5
  - dm_control/cheetah-run-v0
method: [envpool_sync, envpool_async, native_sync, native_async]
workers: cpus
duration: 1
warmup: 0.25
repeats: 3
