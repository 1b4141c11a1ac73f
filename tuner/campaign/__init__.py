"""The tuning loop and its worker processes."""
