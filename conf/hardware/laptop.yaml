# The laptop of EnvPool's benchmark page: 6 cores, 12 threads.
# Memory and cache sizes are typical ones; they are drawn, never checked.
topology: >-
  Package:1 [NUMANode(memory=16GiB)]
  L3Cache:1(size=9MiB) Core:6 PU:2(indexes=2*6:1*2)
cpu_model: i7-8750H
workers: [1, 2, 3, 4, 6, 8, 10, 12]
