"""Figures for a paper or the page. Each panel is one env, on one machine or overlaid on all."""
