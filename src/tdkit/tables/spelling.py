"""How a table is written: what the user said about it, and the words that have a meaning of their own."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
NO_NUMBER = (*NO_LABEL, "none", "-", "–", "—", "?", ".")  # these can be real labels, but never numbers


class Habit(NamedTuple):
    """How a column was found to be written. A model keeps it, for later tables too short to show it."""

    way: str = ""  # a decimal mark, or one of `notation.ORDERS`
    delimiter: str = ""  # of the file. One with another delimiter was saved by another program.
    unit: str = ""  # or currency


@dataclass(frozen=True)
class Spelling:
    """The options of `docs/tables.md`. Each settles something that a table can leave ambiguous."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    names: tuple[str, ...] = ()  # of the columns of a file that has no header
    advice: str = ""  # about a word that cannot be read, from a caller that does not offer these options
    # The rest is not the user's, but is found by reading.
    delimiter: str = ""
    shown_mark: str | None = None  # the decimal mark, if the file's numbers show just one
    usual_mark: str | None = "."  # that or, failing it, the one that goes with such a file
    habits: dict[str, Any] = field(default_factory=dict)  # by column. Reading adds to them.

    def habit(self, name: str) -> Habit:
        """What is known of how a column is written."""
        return Habit(*self.habits.get(name, ()))

    def certain_mark(self, name: str) -> str | None:
        """A column's decimal mark, if the user gave it or a file of this kind has had it."""
        way, delimiter, _ = self.habit(name)
        remembered = way in (".", ",") and delimiter == self.delimiter and self.shown_mark in (None, way)
        return self.decimal or (way if remembered else None)

    def likely_mark(self, name: str) -> str | None:
        """Failing a certain mark, the file's usual one, unless such a file has had the other."""
        way, delimiter, _ = self.habit(name)
        is_unopposed = way in ("", self.usual_mark) or (self.shown_mark and delimiter != self.delimiter)
        return self.certain_mark(name) or (self.usual_mark if is_unopposed else None)

    def blanks(self, usual: tuple[str, ...] = ()) -> list[str]:
        """The words that mean "no value", in lower case: the `usual` ones and the user's."""
        return [*usual, *(word.strip().lower() for word in self.missing)]

    def written(self, value: Any) -> str:
        """A typed value that stands among text, written so that it is read back as the same value."""
        if not isinstance(value, float):
            return str(value)
        return str(int(value)) if value.is_integer() else str(value).replace(".", self.decimal or ".")
