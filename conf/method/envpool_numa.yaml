name: envpool_numa
envs_per_worker: {classic: 1024, mujoco: 32, atari: 16, dm_control: 64, python: 64}
options:
  pin: false
  threads: 0  # 0: one for each worker
