"""The manual, and the programs that write its generated pages."""
