"""Launch plans, and the one executor that runs them."""
