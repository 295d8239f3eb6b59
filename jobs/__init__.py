"""Measure one cell: the methods, the timing loop and the result format."""
