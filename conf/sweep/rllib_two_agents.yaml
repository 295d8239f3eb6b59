# "Eleven workers, and one busy CPU": PPO on a two-agent env that costs next to nothing, and how
# many CPUs each phase keeps busy. docs/diagnose.md reads the result.
env: two_agents
method: rllib_ppo
workers: min(cpus, 12)
num_envs: 11
warmup: 0
duration: 900  # a ceiling; `iterations` ends the window
repeats: 3
method.options: {env_runners: 11, iterations: 1, eval_episodes: 0}
rules:
  - {add: true, num_envs: 1, method.options.env_runners: 1}
  # Would the learner use more CPUs if it were allowed to?
  - {add: true, num_envs: 2, method.options: {env_runners: 2, learner_threads: 2}}
  - add: true
    num_envs: 20
    method.options: {env_runners: 2, minibatch_size: 500, num_epochs: 10, lr: 0.001}
