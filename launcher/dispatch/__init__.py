"""Running a study's cells, here or inside a Slurm job, and telling how far they are."""
