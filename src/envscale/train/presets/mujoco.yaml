defaults: [default, _self_]
discount: 0.98
initial_std: 0.4
