"""What `learn` does between stretches of learning, for every method: checks, logs, and when to stop."""
