"""Step reinforcement-learning environments fast, and measure how they scale."""

__version__ = "0.1.0"
