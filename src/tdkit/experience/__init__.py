"""How transitions reach the compiled agent: from an environment, from your own calls, or from a log."""
