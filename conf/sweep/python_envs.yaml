# The process engine against Gymnasium's vector envs, on envs so cheap that its own cost shows.
env: [cartpole, two_agents]
method: [forloop, subprocess, process]
workers: 1, min(cpus, 2)
num_envs: 5, 64
duration: 0.5
warmup: 0.1
repeats: 6
rules:
  - when: {method: forloop}
    workers: 1
  - when: {method: subprocess}
    workers: min(cpus, 2)
  - when: {family: python}
    num_envs: 64, 256
  - when: {family: python, method: [forloop, subprocess]}  # they take one agent only
    skip: true
