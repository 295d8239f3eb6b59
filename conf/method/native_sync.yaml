name: native_sync
envs_per_worker: {classic: 8192, mujoco: 32, atari: 16, dm_control: 64, python: 64}
options:
  simd: auto
