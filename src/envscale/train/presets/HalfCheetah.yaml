defaults: [mujoco, _self_]
# It cannot end an episode by falling, so it bears few and large updates.
num_envs: 128
rollout_steps: 16
epochs: 2
learning_rate: 6e-3
target_kl: 0.1
