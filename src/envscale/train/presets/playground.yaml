defaults: [default, _self_]
steps: 20_000_000
hidden: [128, 128]
num_envs: 256
rollout_steps: 24
epochs: 3
minibatches: 6
learning_rate: 2e-3
target_kl: 0.02
discount: 0.97
