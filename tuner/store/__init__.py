"""The results database, from which every other output is derived."""
