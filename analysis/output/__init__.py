"""Tables as text, LaTeX or a page, and where they are written."""
