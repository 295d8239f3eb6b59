"""Measuring one env in a process of its own."""
