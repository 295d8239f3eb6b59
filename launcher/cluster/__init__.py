"""Dispatch to Slurm: asking the scheduler, packing cells into jobs, and submitting them."""
