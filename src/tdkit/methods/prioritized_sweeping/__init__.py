"""Prioritized sweeping: its counted `model`, its `queue`, and the `learner` that joins them."""

from tdkit.methods.prioritized_sweeping.learner import PrioritizedSweeping

__all__ = ["PrioritizedSweeping"]
