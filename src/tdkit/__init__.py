"""Temporal-difference learning. Each name is imported on first use."""

import lazy_loader

from tdkit.envs.registry import register

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register()
