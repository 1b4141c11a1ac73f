"""Everything that runs a binary, behind one protocol."""
