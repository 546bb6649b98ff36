"""Soft actor-critic."""

from tdkit.methods.sac.learner import SAC

__all__ = ["SAC"]
