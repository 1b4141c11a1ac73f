"""Tensile's library logic files: read, write, merge, select."""
