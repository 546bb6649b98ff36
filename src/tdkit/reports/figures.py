"""The look of every figure, and writing one to a file. Nothing here touches pyplot's global state."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from tdkit.core.files import PathLike, replacing

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000")
"""Okabe and Ito's, which stay distinct for colour-blind readers."""


class Picture(Figure):
    """A figure that a notebook shows even if pyplot, which usually arranges that, was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.2, 3.8)) -> tuple[Figure, Any]:
    """A figure and a flat array of its axes, each of `size` inches."""
    figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = np.ravel(figure.subplots(rows, columns))
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=COLORS)
        ax.grid(alpha=0.2)
        ax.set_axisbelow(True)
    return figure, axes


def literal(text: Any) -> str:
    """Users' text for a label. Matplotlib would read it as mathematics between two dollar signs."""
    return str(text).replace("$", r"\$")


def picture_format(path: PathLike) -> str:
    """The format that the file's name asks for. Call it before long work, to fail early."""
    kind = Path(path).suffix[1:].lower() or "png"
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"Cannot draw {path}: end its name in .png, .svg or .pdf")
    return kind


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format that its name asks for. An existing file is replaced atomically."""
    kind = picture_format(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=kind, dpi=120)
