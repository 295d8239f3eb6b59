# The program after `--`, as a process for each NUMA node or GPU.
name: command_numa
