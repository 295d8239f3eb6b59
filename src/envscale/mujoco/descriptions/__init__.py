"""Each built-in task, written in the task language."""
