"""From the frame to figures: what is pooled, its intervals, ratios, fits and verdicts."""
