"""Watching a running command from outside."""
