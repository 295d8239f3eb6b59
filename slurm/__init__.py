"""All that knows Slurm: its scheduler, the batch script, and a throw-away cluster for tests."""
