# The workstation of EnvPool's benchmark page: 16 cores, 32 threads.
# Memory and cache sizes are typical ones; they are drawn, never checked.
topology: >-
  Package:1 [NUMANode(memory=64GiB)]
  L3Cache:2(size=32MiB) Core:8 PU:2(indexes=2*16:1*2)
cpu_model: Ryzen 9 5950X
workers: [1, 2, 4, 8, 12, 16, 20, 24, 28, 32]
