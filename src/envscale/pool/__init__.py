"""The stepping library's Python face. Private: use `envscale.make`."""
