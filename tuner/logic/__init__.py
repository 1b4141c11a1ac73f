"""Tensile's library logic files."""
