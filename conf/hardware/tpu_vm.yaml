# The TPU VM of EnvPool's benchmark page: 48 cores, 96 threads, 2 NUMA nodes.
# Memory and cache sizes are typical ones; they are drawn, never checked.
topology: >-
  Package:2 [NUMANode(memory=192GiB)]
  L3Cache:1(size=36608KiB) Core:24 PU:2(indexes=2*48:1*2)
cpu_model: Xeon
workers: [1, 2, 4, 8, 16, 24, 32, 48, 64, 80, 96]
