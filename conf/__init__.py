"""Hydra config groups and their typed schemas."""
