defaults: [mujoco, _self_]
inputs: 27 # the rest are contact forces, which only slow its learning
