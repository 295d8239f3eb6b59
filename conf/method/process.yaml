name: process
envs_per_worker: {classic: 64, mujoco: 16, atari: 8, dm_control: 16, python: 8}
