# Many updates from short rollouts learn the most from each step.
defaults: [default, _self_]
steps: 20_000_000
hidden: [128, 128]
initial_std: 0.4
num_envs: 256
rollout_steps: 24
epochs: 3
minibatches: 6
learning_rate: 2e-3
anneal: true
discount: 0.98
entropy: 0.01
