"""How a table is written: what the user said about it, and the words that have a meaning of their own."""

from dataclasses import dataclass
from typing import Any

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
NO_NUMBER = (*NO_LABEL, "none", "-", "–", "—", "?", ".")  # these can be real labels, but never numbers


@dataclass(frozen=True)
class Spelling:
    """The options of `docs/tables.md`. Each settles something that a table can leave ambiguous."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    names: tuple[str, ...] = ()  # of the columns of a file that has no header
    usual_mark: str | None = "."  # not the user's: the decimal mark that the rest of the file suggests

    def blanks(self, usual: tuple[str, ...] = ()) -> list[str]:
        """The words that mean "no value", in lower case: the `usual` ones and the user's."""
        return [*usual, *(word.strip().lower() for word in self.missing)]

    def written(self, value: Any) -> str:
        """A typed value that stands among text, written so that it is read back as the same value."""
        if not isinstance(value, float):
            return str(value)
        return str(int(value)) if value.is_integer() else str(value).replace(".", self.decimal or ".")
