defaults: [default, _self_]
steps: 200_000
discount: 0.98
