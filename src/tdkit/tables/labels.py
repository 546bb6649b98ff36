"""One form for a label, whichever file or frame carried it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tdkit.core.arrays import Ints

# pandas writes a column of whole numbers as 1.0, 2.0, ... as soon as one of its cells is empty.
POINT_ZERO = r"^(-?\d+)\.0+$"
_DECIMAL = re.compile(r"[+-]?\d+(\.\d+|,(?!\d{3}$)\d+)?")  # the comma of 1,000 is no decimal mark
_MIDNIGHT = re.compile(r"(?<=\d)[ t]00:00:00(\.0+)?$")
_SYNONYMS = {"true": "1", "false": "0", "none": ""}


def as_id(value: Any) -> str:
    """An id stays as written, but for spaces around it and a whole number's ".0"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    word = str(value).strip()
    return re.sub(POINT_ZERO, r"\1", word) if word.endswith("0") and "." in word else word


def as_label(value: Any) -> str:
    """A label also loses the differences that cannot be seen: kinds of space, and encodings of an accent."""
    return " ".join(unicodedata.normalize("NFC", as_id(value)).split())


def _loose(label: str) -> str:
    """What is left of a label after any trip through a spreadsheet or a parser."""
    word = _MIDNIGHT.sub("", unicodedata.normalize("NFKC", label).casefold())
    if _DECIMAL.fullmatch(word):
        return "{}/{}".format(*Decimal(word.replace(",", ".")).as_integer_ratio()).removesuffix("/1")
    return _SYNONYMS.get(word, word)


class Vocabulary:
    """Finds labels among those that a model knows.

    A label matches itself or, failing that, the only known label that differs from it just in case or in how
    a value is written: "Free" and "free", "007" and 7, "9.90" and 9.9, TRUE and 1.
    """

    def __init__(self, known: Sequence[str]) -> None:
        self._exact = {label: i for i, label in enumerate(known)}
        self._loose: dict[str, int] = {}
        for i, key in enumerate(map(_loose, known)):
            self._loose[key] = -1 if key in self._loose else i

    def find(self, labels: Iterable[str]) -> Ints:
        """Each label's position among the known ones, or -1."""
        exact, loose = self._exact, self._loose
        return np.array([exact[x] if x in exact else loose.get(_loose(x), -1) for x in labels], np.int64)


def matched(labels: Iterable[str], known: Sequence[str]) -> Ints:
    """Each label's position among the `known` ones, or -1. See `Vocabulary`."""
    return Vocabulary(known).find(labels)
