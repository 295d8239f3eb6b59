# Every task shared with EnvPool, apart from Atari, in both of each side's modes.
env.id:
  - Acrobot-v1
  - CartPole-v1
  - MountainCar-v0
  - MountainCarContinuous-v0
  - Pendulum-v1
  - Ant-v5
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
rules:
  - when: {family: mujoco}
    num_envs: 64 * workers
  # So that a repeat of a slow task reaches well into its episodes.
  - when: {env: [Humanoid-v5, HumanoidStandup-v5]}
    num_envs: 16 * workers
  # EnvPool takes 10 MB and 0.1 s to build each of these.
  - when: {family: dm_control, method: [envpool_sync, envpool_async]}
    num_envs: 32 * workers
  # On so cheap an env EnvPool's threads contend, and one of them can beat several.
  - when: {family: classic, method: envpool_async}
    add: true
    method.options.threads: 1
    num_envs: 6144
