"""Collects a run's TD errors: all of them, or an even sample whose size does not follow the steps."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits

SAMPLE = 1_000_000
"""The most that a sample holds."""


class TDErrors:
    def __init__(self, sampled: bool) -> None:
        self._sampled = sampled
        self._pieces = [np.zeros(0)]
        self._seen, self._stride = 0, 1

    @classmethod
    def asked_for(cls, record: Any, steps: Any) -> "TDErrors | None":
        """From the arguments of `learn`."""
        if isinstance(record, str) and record == "sample":
            return cls(sampled=True)
        if not checks.flag("record_td_errors", record):
            return None
        if steps is not None:
            size = 16 * checks.integer("steps", steps)
            check_fits(f"Recording {steps} TD errors", size, 'Pass record_td_errors="sample".')
        return cls(sampled=False)

    def add(self, errors: Floats) -> None:
        first = -self._seen % self._stride
        self._pieces.append(errors[first :: self._stride].copy())
        self._seen += len(errors)
        while self._sampled and self._seen > SAMPLE * self._stride:
            self._pieces, self._stride = [self.kept()[::2].copy()], 2 * self._stride

    def kept(self) -> Floats:
        return np.concatenate(self._pieces)
