name: brax
envs_per_worker: {mujoco: 64}
options:
  backend: generalized
