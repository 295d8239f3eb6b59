# The DGX A100 of EnvPool's benchmark page: 128 cores, 256 threads, 8 NUMA nodes.
# Memory and cache sizes are typical ones; they are drawn, never checked.
topology: >-
  Package:2 Group:4 [NUMANode(memory=64GiB)]
  L3Cache:4(size=16MiB) Core:4 PU:2(indexes=2*128:1*2)
cpu_model: EPYC 7742
workers: [1, 2, 4, 8, 16, 32, 64, 96, 128, 160, 192, 224, 256]
