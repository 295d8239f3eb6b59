"""The task language: NumPy-like code for one env, traced into programs for csrc/program."""
