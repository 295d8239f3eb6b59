"""Running one repeat of some cells: their ranks, their turns, and the barrier between nodes."""
