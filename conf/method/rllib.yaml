name: rllib
envs_per_worker: {classic: 16, mujoco: 16, atari: 16, dm_control: 16, python: 16}
options:
  env_runners: 0  # 0: one for each worker
  inference: false
