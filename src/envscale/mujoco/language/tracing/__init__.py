"""Arrays that behave as NumPy's, and record in a graph what is done to them."""
