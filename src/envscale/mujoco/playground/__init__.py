"""Tasks of MuJoCo Playground, written in the public task language. See docs/playground.md."""
