name: lanes
envs_per_worker: {mujoco: 128, dm_control: 256, python: 128}
options:
  simd: auto
