# Actions cost little or nothing in these tasks, and many need a wide search.
defaults: [default, _self_]
steps: 3_000_000
discount: 0.98
initial_std: 0.8
entropy: 0.005
