"""From a kernel spec to a binary: rendering, compilers and the kernel cache."""
