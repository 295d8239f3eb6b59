name: subprocess
# With a process for each CPU, they all idle while the caller gathers their results.
envs_per_worker: {classic: 4, mujoco: 2, atari: 4, dm_control: 2, python: 2}
