# The frameworks that run from their own interpreters (`make peers`), beside the plain loop and
# envscale's pools. Their work differs, and the tables mark how.
env: [cartpole, ant, pong]
method: [forloop, process, native_sync, rllib, sample_factory, brax]
workers: cpus
duration: 4
warmup: 2
repeats: 3
rules:
  - when: {method: forloop}
    workers: 1
  - when: {method: brax, family: [classic, atari, dm_control, python]}
    skip: true
  - when: {method: brax}  # its default physics, and its faster and coarser one
    method.options.backend: [generalized, positional]
