"""Gymnasium's tasks: a module each, named as Gymnasium's, with a class per version."""
