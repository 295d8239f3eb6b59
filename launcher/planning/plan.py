"""A study before it starts."""

MAX_REPEATS = 1_000
