# Lanes and the native engine against EnvPool: Gymnasium's tasks, and ten of dm_control's.
env.id:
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
  - dm_control/acrobot-swingup-v0
  - dm_control/cartpole-swingup-v0
  - dm_control/cheetah-run-v0
  - dm_control/hopper-hop-v0
  - dm_control/humanoid-walk-v0
  - dm_control/pendulum-swingup-v0
  - dm_control/point_mass-easy-v0
  - dm_control/reacher-easy-v0
  - dm_control/swimmer-swimmer6-v0
  - dm_control/walker-walk-v0
method: [envpool_sync, envpool_async, native_sync, lanes]
workers: cpus
duration: 0.3
warmup: 0.15
repeats: 3
rules:
  # So that a repeat of a slow task reaches well into its episodes.
  - when: {env: [Humanoid-v5, HumanoidStandup-v5], method: [envpool_sync, envpool_async, native_sync]}
    num_envs: 16 * workers
  # EnvPool takes 10 MB and 0.1 s to build each of these.
  - when: {family: dm_control, method: [envpool_sync, envpool_async]}
    num_envs: 32 * workers
