# "PPO on CartPole is hardly faster with more env runners": where an iteration's time goes with
# 1 to 4 runners, with two learners, and with two changes that help. docs/diagnose.md reads it.
env: cartpole
method: rllib_ppo
workers: min(cpus, 5)
num_envs: 1
warmup: 0
duration: 900  # a ceiling; `iterations` ends the window
repeats: 3
method.options: {env_runners: 1, train_batch_size: 10000, iterations: 1, eval_episodes: 0}
rules:
  - {add: true, num_envs: 2, method.options.env_runners: 2}
  - {add: true, num_envs: 3, method.options.env_runners: 3}
  - {add: true, num_envs: 4, method.options.env_runners: 4}
  - {add: true, num_envs: 2, method.options: {env_runners: 2, num_learners: 2}}
  - add: true
    num_envs: 50
    method.options: {env_runners: 2, minibatch_size: 500, num_epochs: 10, lr: 0.001}
