"""Several parts of one type, which compiled code can loop over."""

from collections.abc import Sequence
from typing import Any, Final, Self
from weakref import WeakValueDictionary

import numpy as np

from tdkit.core.arrays import Ints
from tdkit.core.compiler.parts import Part

_listed: "WeakValueDictionary[int, Part]" = WeakValueDictionary()


def part_at(like: Part, address: int) -> Any:
    """The listed part at this address, which has the type of `like`."""
    return _listed[int(address)]


class PartList(Part):
    """Make one with `of`. Its parts are not walked, so their state is for the owner to save."""

    first: Final[Part]
    addresses: Final[Ints]

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Self:
        if any(part._layout is not parts[0]._layout for part in parts):
            raise TypeError(f"Each {type(parts[0]).__name__} must have fields of the same types")
        made = cls(parts[0], np.array([part._address for part in parts], np.int64))
        vars(made)["parts"] = list(parts)  # they must outlive their addresses
        _listed.update({part._address: part for part in parts})
        return made

    def count(self) -> int:
        return len(self.addresses)

    def at(self, index: int) -> Any:
        return part_at(self.first, self.addresses[index])

    def all(self) -> list[Any]:
        """Python only."""
        return list(vars(self)["parts"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.all(),)
