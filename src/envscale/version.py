"""The release's number, apart from the package's root, which leads to everything."""

__version__ = "0.2.0"
