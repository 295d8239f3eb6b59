# For an env with no preset of its own or of its family: the defaults of config.py.
defaults: [train_schema, _self_]
