"""A copy of some parts' state, which compiled code can put back in well under a microsecond."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Ints
from tdkit.core.compiler.functions import copy_memory, inline
from tdkit.core.compiler.parts import Part, address, walk


class Snapshot:
    def __init__(self, *roots: Part) -> None:
        seen: set[int] = set()
        words: list[int] = []
        self._arrays: list[tuple[Part, str, Any]] = []
        for part in [part for root in roots for _, part in walk(root, seen=seen)]:
            for field in part._fields:
                if field.saved and field.scalar:
                    words.append(part._address + 8 * part._layout.offsets[field.name])
                elif field.saved and isinstance(array := part.get_saved(field.name), np.ndarray):
                    self._arrays.append((part, field.name, array.copy()))
        self._words = np.zeros(len(words), np.int64)
        kept = address(self._words)
        rows = [(word, kept + 8 * place, 8) for place, word in enumerate(words)]
        for target, source, size in rows:
            copy_memory(source, target, size)
        rows += [(0, address(copy), copy.nbytes) for _, _, copy in self._arrays]
        self._roots, self.copies = roots, np.array(rows, np.int64)
        self.follow()

    def follow(self) -> None:
        """Call this once Python may have replaced an array. One that has grown is restored at its front."""
        for row, (part, name, copy) in enumerate(self._arrays, len(self._words)):
            array = getattr(part, name)
            self.copies[row, 0], self.copies[row, 2] = address(array), min(array.nbytes, copy.nbytes)


@inline
def restore(copies: Ints) -> None:
    """Put a snapshot's `copies` back."""
    for row in range(len(copies)):
        copy_memory(copies[row, 0], copies[row, 1], copies[row, 2])
