"""Deep Q-networks."""

from tdkit.methods.dqn.learner import DQN

__all__ = ["DQN"]
