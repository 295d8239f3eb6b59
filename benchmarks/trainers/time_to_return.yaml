# The README's table: how long each trainer takes to a return in Gymnasium's own env. Run it in a
# checkout, with its venv active. benchmarks/trainers/judge.py has the rules.
#
# Each trainer's settings are in benchmarks/trainers/with_TRAINER.py. envscale has its presets.
# For MuJoCo the others start from examples/ppo.py: a batch of 2,048 from many envs, 4 epochs of 4
# minibatches, 64x64 networks, standardised observations, scaled rewards and little noise at first.
# RL Zoo's and RLlib's own MuJoCo settings plan a million steps, at 10 to 20 epochs, and rsl_rl's
# are for thousands of envs on a GPU. A few trials, of one to four seeds, chose the rest.
# `sb3-subprocesses` is left out: on two cores it takes the same steps more slowly than `sb3`.
command: >-
  python benchmarks/trainers/race.py {params.trainer} {env.id}
  --workers {workers} --seed {seed} --limit {params.limit}
env.id: [CartPole-v1, HalfCheetah-v5, Ant-v5]
params: {trainer: [envscale, sb3, rsl_rl, rllib], limit: 300}
workers: min(cpus, 2)
seed: range(5)
timeout: 30m  # the limit is looked at only between updates
