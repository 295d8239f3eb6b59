"""Counting steps: the timing loop, the long-run rate, and one repeat of a rank."""
