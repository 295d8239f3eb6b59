defaults: [mujoco, _self_]
inputs: 27 # the rest are contact forces, which only slow its learning
initial_std: 0.25 # more makes it jump, which ends the episode
target_kl: 0.06
gae_lambda: 0.8
