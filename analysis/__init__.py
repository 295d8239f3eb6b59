"""Results in; tables, fits, plots and verdicts out."""
