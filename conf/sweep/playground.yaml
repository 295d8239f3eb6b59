# Playground's robots on lanes, against EnvPool's ports of them.
env.id:
  - Go1JoystickFlatTerrain-v1
  - Go1JoystickRoughTerrain-v1
  - G1JoystickFlatTerrain-v1
  - G1JoystickRoughTerrain-v1
  - PandaPickCube-v1
  - LeapCubeReorient-v1
method: [envpool_async, lanes]
workers: cpus
duration: 0.4
warmup: 0.3
repeats: 3
rules:
  # EnvPool's best mode. It takes up to 80 MB and 0.15 s to build each of these envs.
  - when: {method: envpool_async}
    num_envs: 16 * workers
    method.options.pin: true
