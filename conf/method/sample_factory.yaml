name: sample_factory
envs_per_worker: {classic: 128, mujoco: 32, atari: 16, dm_control: 32, python: 16}
options:
  policy: minimal
