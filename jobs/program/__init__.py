"""A user's own program: its words, and the metrics that it writes."""
