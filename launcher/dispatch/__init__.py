"""Running a study's cells as jobs, keeping what they measure, and telling how far they are."""
