"""Nexting, with the parts that only it uses."""

from tdkit.methods.nexting.learner import Nexting

__all__ = ["Nexting"]
