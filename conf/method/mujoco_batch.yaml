name: mujoco_batch
envs_per_worker: {mujoco: 64}
options:
  persistent: false
