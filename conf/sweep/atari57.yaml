# The 57 games of the Atari benchmark, against both of EnvPool's modes. Each repeat is short,
# since EnvPool takes 0.1 s to build each env.
env.id: [
  ALE/Alien-v5, ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
  ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5,
  ALE/Boxing-v5, ALE/Breakout-v5, ALE/Centipede-v5, ALE/ChopperCommand-v5, ALE/CrazyClimber-v5,
  ALE/Defender-v5, ALE/DemonAttack-v5, ALE/DoubleDunk-v5, ALE/Enduro-v5, ALE/FishingDerby-v5,
  ALE/Freeway-v5, ALE/Frostbite-v5, ALE/Gopher-v5, ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5,
  ALE/Jamesbond-v5, ALE/Kangaroo-v5, ALE/Krull-v5, ALE/KungFuMaster-v5, ALE/MontezumaRevenge-v5,
  ALE/MsPacman-v5, ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Pitfall-v5, ALE/Pong-v5,
  ALE/PrivateEye-v5, ALE/Qbert-v5, ALE/Riverraid-v5, ALE/RoadRunner-v5, ALE/Robotank-v5,
  ALE/Seaquest-v5, ALE/Skiing-v5, ALE/Solaris-v5, ALE/SpaceInvaders-v5, ALE/StarGunner-v5,
  ALE/Surround-v5, ALE/Tennis-v5, ALE/TimePilot-v5, ALE/Tutankham-v5, ALE/UpNDown-v5,
  ALE/Venture-v5, ALE/VideoPinball-v5, ALE/WizardOfWor-v5, ALE/YarsRevenge-v5, ALE/Zaxxon-v5,
]
method: [envpool_sync, envpool_async, native_sync]
workers: cpus
num_envs: 8 * workers
duration: 0.4
warmup: 0.15
repeats: 3
