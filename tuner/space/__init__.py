"""From a config's parameters to candidates: the grid, rejection rules, automatic spaces and search."""
