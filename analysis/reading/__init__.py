"""Readers of the stored formats. Each gives cells, of which `frame` makes the DataFrame."""
