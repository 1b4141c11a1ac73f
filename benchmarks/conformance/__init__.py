"""Seeded draws of problem types, solutions and sizes, each held against a reference written in plain NumPy."""
