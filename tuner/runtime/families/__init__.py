"""The steps of each kernel family's main loop."""
