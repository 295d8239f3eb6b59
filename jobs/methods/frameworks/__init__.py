"""The code that drives each training framework. It loads only in that framework's interpreter."""
