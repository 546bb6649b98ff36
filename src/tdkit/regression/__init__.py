"""Supervised models that the TD solvers fit their targets with."""
