"""Decide where and when cells run: topology, placement, the plan and dispatch."""
