name: rllib_ppo
options:
  env_runners: 0  # 0: one for each worker
  iterations: 0
  eval_episodes: 20
  num_learners: 0  # 0: one, in the main process. More share the batch and each minibatch
  learner_threads: 1
  train_batch_size: 4000  # from here on, RLlib's own defaults
  minibatch_size: 128
  num_epochs: 30
  lr: 5.0e-5
