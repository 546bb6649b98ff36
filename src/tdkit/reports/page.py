"""One self-contained HTML page of headings, text, tables and figures. All text is escaped."""

import base64
import io
import math
import numbers
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, Self

from tdkit.core.files import PathLike, replacing


class Page:
    """Add blocks in reading order, then save: `Page("Title").heading("A").text("B").save("a.html")`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self

    def heading(self, text: str) -> Self:
        """Start a section."""
        return self._add("heading", text=text)

    def text(self, text: str) -> Self:
        """Add a paragraph."""
        return self._add("text", text=text)

    def verdict(self, text: str) -> Self:
        """Add a paragraph that stands out."""
        return self._add("verdict", text=text)

    def table(self, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> Self:
        """Add a table. Numbers are rounded and set to the right; None and NaN are left blank."""
        names, body = list(columns), [list(row) for row in rows]
        numeric = [any(isinstance(row[i], numbers.Real) for row in body) for i in range(len(names))]
        return self._add(
            "table", columns=names, numeric=numeric, rows=[list(map(_cell, row)) for row in body]
        )

    def figure(self, figure: Any, caption: str) -> Self:
        """Add a Matplotlib figure. It goes in as an image, so no text in it can become markup."""
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=144)
        return self._add("figure", image=base64.b64encode(image.getvalue()).decode(), text=caption)

    def html(self) -> str:
        """The whole page as text."""
        import jinja2

        source = files("tdkit.reports").joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        return template.render(title=self.title, blocks=self._blocks)

    def save(self, path: PathLike) -> None:
        """Write the page. An existing file is replaced atomically."""
        with replacing(path) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return "" if value is None else str(value)
    number = float(value)
    if math.isnan(number):
        return ""
    return f"{number:,.0f}" if number.is_integer() or 1e4 <= abs(number) < 1e15 else f"{number:.4g}"
