"""Learning a policy from a log alone, and judging one by it."""
