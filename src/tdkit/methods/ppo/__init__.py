"""Proximal policy optimisation, with the parts that only it uses."""

from tdkit.methods.ppo.learner import PPO

__all__ = ["PPO"]
