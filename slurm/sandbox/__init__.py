"""A throw-away Slurm cluster on loopback, to try and to test what needs one."""
