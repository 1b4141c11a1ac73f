"""The files that a campaign leaves."""
