# Playground's robots on lanes, against EnvPool's ports of them.
env.id:
  - Go1JoystickFlatTerrain-v1
  - Go1JoystickRoughTerrain-v1
  - G1JoystickFlatTerrain-v1
  - G1JoystickRoughTerrain-v1
  - PandaPickCube-v1
  - LeapCubeReorient-v1
method: [envpool_sync, envpool_async, lanes]
workers: cpus
duration: 0.4
warmup: 0.3
repeats: 3
rules:
  # EnvPool takes up to 80 MB and 0.15 s to build each of these.
  - when: {method: [envpool_sync, envpool_async]}
    num_envs: 8 * workers
