"""From overrides to a plan: the config, its axes, and the cells that they span."""
