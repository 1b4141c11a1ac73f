"""The GEMMs that a workload runs, in hipBLASLt's terms: from a command line, a log or a table of shapes."""
