"""The pools, in C and in processes. Private: use `envscale.make`."""
