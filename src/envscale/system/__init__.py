"""The machine: cgroups, /proc, math-library threads and safe writes. The standard library only."""
