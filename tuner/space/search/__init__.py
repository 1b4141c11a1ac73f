"""Search strategies. Each is asked for members of a pool and told their times; the campaign owns the loop."""
