"""Readers: configs, logs and size lists in, records out."""
