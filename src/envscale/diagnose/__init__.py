"""Say why an env or a training loop does not scale. docs/diagnose.md has the causes."""

from envscale.diagnose.timer import Timer

__all__ = ["Timer"]
