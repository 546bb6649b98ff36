"""`td.reproduce`: a published figure, and our numbers beside the published ones."""

import pkgutil
import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tdkit.core import checks
from tdkit.core.files import PathLike
from tdkit.experiments import published


@dataclass(frozen=True)
class Claim:
    """One statement about a figure, and whether it holds. A claim about a number has the other fields."""

    what: str
    holds: bool
    ours: float | None = None
    published: float | None = None
    expected: float | None = None
    tolerance: float | None = None


class Paper:
    """What a figure's script draws on, and records its claims in."""

    def __init__(self, title: str, seed: int = 0) -> None:
        self.title, self.seed = title, seed
        self.figure: Any = None
        self.claims: list[Claim] = []
        self.notes: list[str] = []

    def __repr__(self) -> str:
        held = sum(claim.holds for claim in self.claims)
        return f"Paper({self.title!r}: {held} of {len(self.claims)} claims hold)"

    @property
    def holds(self) -> bool:
        """Do all the claims hold?"""
        return all(claim.holds for claim in self.claims)

    def axes(self, rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.6, 4.0)) -> Any:
        """Start the figure. Returns a flat array of Matplotlib axes, each of `size` inches."""
        from tdkit.reports.figures import new_figure

        self.figure, axes = new_figure(rows, columns, size)
        self.figure.suptitle(self.title, size=11, wrap=True)
        return axes

    def number(
        self, what: str, ours: Any, published: float | None, *, within: float, of: float | None = None
    ) -> None:
        """Claim that ours is `within` a distance of the published value or, if given, `of` a better one.

        A value that is read from a plot, or comes from a few runs, is too rough to test against.
        """
        expected = published if of is None else of
        assert expected is not None
        holds = bool(abs(ours - expected) <= within)
        self.claims.append(Claim(what, holds, float(ours), published, expected, within))

    def claim(self, what: str, holds: Any) -> None:
        """Record a statement that is true or false."""
        self.claims.append(Claim(what, bool(holds)))

    def note(self, text: str) -> None:
        """Add a remark for the reader, such as where the publication differs."""
        self.notes.append(text)

    def save(self, path: PathLike) -> None:
        """Write the figure as .png, .svg or .pdf."""
        from tdkit.reports.figures import save_figure

        save_figure(self.figure, path)


def names() -> list[str]:
    """The names of the figures, such as "figure-7.2", in the book's order."""
    found = [module.name for module in pkgutil.iter_modules(published.__path__)]
    dashed = [re.sub(r"(?<=\d)_(?=\d)", ".", name).replace("_", "-") for name in found]
    return sorted(dashed, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(4), name))


def find(name: str) -> str:
    """A figure's name, whatever its case and punctuation: "Figure 7.2", "fig7_2" or "7.2"."""

    def letters(text: str) -> str:
        return re.sub("figure|fig|[^a-z0-9]", "", text.lower())

    by_letters = {letters(known): known for known in names()}
    return checks.choice("name", by_letters.get(letters(str(name)), name), names())


def _script(name: str) -> Any:
    return import_module(f"{published.__name__}.{re.sub('[-.]', '_', find(name))}")


def title(name: str) -> str:
    """A figure's source and subject, in one line."""
    return str(_script(name).__doc__).splitlines()[0].rstrip(".")


def reproduce(name: str, seed: int = 0) -> Paper:
    """Run the script of a published figure. `tdkit reproduce --list` shows the names.

    >>> td.reproduce("example-6.1").holds
    True
    """
    paper = Paper(title(name), checks.integer("seed", seed, 0, 2**31))
    _script(name).reproduce(paper)
    return paper
