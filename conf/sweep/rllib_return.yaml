# Whether the faster settings of sweep=rllib_cartpole learn as well as RLlib's defaults: the
# return after 50,000 steps, and after twice as many. Each repeat has another seed.
env: cartpole
method: rllib_ppo
workers: min(cpus, 3)
num_envs: 2
warmup: 0
duration: 3000  # a ceiling; `iterations` ends the window
repeats: 3
method.options: {env_runners: 2, train_batch_size: 10000, iterations: 5}
rules:
  - add: true
    num_envs: 50
    method.options: {minibatch_size: 500, num_epochs: 10, lr: 0.001, iterations: [5, 10]}
  - add: true  # the control: fewer updates, at the default learning rate
    num_envs: 50
    method.options: {minibatch_size: 500, num_epochs: 10}
