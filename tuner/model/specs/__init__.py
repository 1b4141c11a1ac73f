"""Kernel specs: the compile-time facts of each kernel, which are all that a template sees."""
