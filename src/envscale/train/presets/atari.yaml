defaults: [default, _self_]
kwargs:
  reward_clipping: false # so that a return is the game's score
clip_rewards: true
steps: 10_000_000
hidden: []
num_envs: 32
epochs: 3
least_share: 16
learning_rate: 5e-4
anneal: true
gae_lambda: 0.95
clip: 0.1
entropy: 0.01
