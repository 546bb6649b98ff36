"""Writes predictions to a file: beside every row, or one for each open sequence."""

from pathlib import Path
from typing import Any

from tdkit.predictor import queries
from tdkit.predictor.estimator import TDPredictor
from tdkit.tables.files import File
from tdkit.tables.writing import write_beside, write_frame


def write_predictions(
    predictor: TDPredictor, source: Path, suffix: str, path: Path | None, curve: Any = None
) -> int:
    """Write in the format of `suffix`, to `path` or else to standard output. Returns the number of rows."""
    fit = predictor._fitted()
    horizons, wants = None if curve is None else predictor._horizons(curve), fit.task.wants()
    with predictor._open(source, fit.task) as file:
        assert isinstance(file, File)
        write_beside(file, queries.answers(fit, queries.read_rows(fit, file), horizons), suffix, path, wants)
        return file.rows


def write_latest(
    predictor: TDPredictor, source: Path, suffix: str, path: Path | None, curve: Any = None
) -> int:
    """The same for `TDPredictor.latest`."""
    latest = predictor.latest(source, curve=curve)
    write_frame(latest.reset_index(drop=latest.index.name is None), suffix, path)
    return len(latest)
