# The forum's case of docs/diagnose.md, trained to a return of 475 on one worker and on two:
# CartPole, 256x256 networks and a batch of 10,000. `forum` is RLlib's defaults, `advised` what
# that page advises, and `default` envscale's updates. The rules are those of time_to_return.yaml.
command: >-
  python benchmarks/trainers/race.py {params.trainer} {env.id}
  --workers {workers} --seed {seed} --limit {params.limit} --settings {params.settings}
env.id: CartPole-v1
params: {trainer: [envscale, rllib], settings: [forum, advised], limit: 400}
workers: [1, 2]
seed: range(3)
timeout: 30m  # the limit is looked at only between updates
rules:
  - {add: true, workers: 2, params.trainer: rllib-learners}
  - {add: true, params: {trainer: envscale, settings: default}}
