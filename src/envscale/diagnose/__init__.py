"""Name the reason why an env or a training loop does not scale."""
