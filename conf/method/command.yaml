# The program after `--`, as one process.
name: command
