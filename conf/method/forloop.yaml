name: forloop
# More gain under 2%. With one env, the vector env's own work more than halves CartPole's rate.
envs_per_worker: {classic: 64, mujoco: 8, atari: 4, python: 16}
