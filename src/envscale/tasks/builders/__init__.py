"""Builders in C: a function that puts Gymnasium's wrappers on a task, stepped without Python."""
