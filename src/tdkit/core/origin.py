"""Tells tdkit's own code from users', which is never cached on disk, and runs with more checks."""

from typing import Any


def is_built_in(definition: Any) -> bool:
    """Is this class or function part of tdkit?"""
    return str(getattr(definition, "__module__", "")).startswith("tdkit.")
