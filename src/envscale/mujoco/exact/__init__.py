"""The exact engine: tasks stepped by the installed MuJoCo itself."""
