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
  - dm_control/acrobot-swingup-v0
  - dm_control/acrobot-swingup_sparse-v0
  - dm_control/ball_in_cup-catch-v0
  - dm_control/cartpole-balance-v0
  - dm_control/cartpole-balance_sparse-v0
  - dm_control/cartpole-swingup-v0
  - dm_control/cartpole-swingup_sparse-v0
  - dm_control/cartpole-two_poles-v0
  - dm_control/cartpole-three_poles-v0
  - dm_control/cheetah-run-v0
  - dm_control/dog-stand-v0
  - dm_control/dog-walk-v0
  - dm_control/dog-trot-v0
  - dm_control/dog-run-v0
  - dm_control/dog-fetch-v0
  - dm_control/finger-spin-v0
  - dm_control/finger-turn_easy-v0
  - dm_control/finger-turn_hard-v0
  - dm_control/fish-upright-v0
  - dm_control/fish-swim-v0
  - dm_control/hopper-stand-v0
  - dm_control/hopper-hop-v0
  - dm_control/humanoid-stand-v0
  - dm_control/humanoid-walk-v0
  - dm_control/humanoid-run-v0
  - dm_control/humanoid-run_pure_state-v0
  - dm_control/humanoid_CMU-stand-v0
  - dm_control/humanoid_CMU-walk-v0
  - dm_control/humanoid_CMU-run-v0
  - dm_control/lqr-lqr_2_1-v0
  - dm_control/lqr-lqr_6_2-v0
  - dm_control/manipulator-bring_ball-v0
  - dm_control/manipulator-bring_peg-v0
  - dm_control/manipulator-insert_ball-v0
  - dm_control/manipulator-insert_peg-v0
  - dm_control/pendulum-swingup-v0
  - dm_control/point_mass-easy-v0
  - dm_control/point_mass-hard-v0
  - dm_control/quadruped-walk-v0
  - dm_control/quadruped-run-v0
  - dm_control/quadruped-fetch-v0
  - dm_control/reacher-easy-v0
  - dm_control/reacher-hard-v0
  - dm_control/stacker-stack_2-v0
  - dm_control/stacker-stack_4-v0
  - dm_control/swimmer-swimmer6-v0
  - dm_control/swimmer-swimmer15-v0
  - dm_control/walker-stand-v0
  - dm_control/walker-walk-v0
  - dm_control/walker-run-v0
method: [envpool_sync, envpool_async, native_sync, native_async]
workers: cpus
duration: 0.3
warmup: 0.15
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
  - when:
      env:
        - dm_control/dog-stand-v0
        - dm_control/dog-walk-v0
        - dm_control/dog-trot-v0
        - dm_control/dog-run-v0
        - dm_control/dog-fetch-v0
        - dm_control/humanoid_CMU-stand-v0
        - dm_control/humanoid_CMU-walk-v0
        - dm_control/humanoid_CMU-run-v0
    num_envs: 8 * workers
  # On so cheap an env EnvPool's threads contend, and one of them can beat several.
  - when: {family: classic, method: envpool_async}
    add: true
    method.options.threads: 1
    num_envs: 6144
