"""How a setting is shown in tables and legends."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Cell = str | int | float | None
_LONGEST = 99  # characters of a value's text


def label(row: Mapping[str, Cell]) -> str:
    """A setting in words, such as "Sarsa, alpha=0.1"."""
    texts = {key: f"{value:.6g}" if isinstance(value, float) else str(value) for key, value in row.items()}
    return ", ".join(text if key == "algorithm" else f"{key}={text}" for key, text in texts.items())


def cell(value: Any) -> Cell:
    """A value as a table shows it: a number or a word as it is, and anything else as text."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float | None):
        return value
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    text = " ".join(repr(value).split())
    if " at 0x" in text:  # an address would differ from one process to the next
        return type(value).__name__
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
