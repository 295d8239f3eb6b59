"""Watch a running program from outside, and say what holds it back."""
