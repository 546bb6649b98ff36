"""Writes a file's rows out again, with predictions beside them."""

from pathlib import Path

from tdkit.predictor.estimator import TDPredictor
from tdkit.predictor.options import spelling_of
from tdkit.tables.files import opened
from tdkit.tables.writing import write_beside


def write_predictions(predictor: TDPredictor, source: Path, suffix: str, path: Path | None) -> int:
    """Write in the format of `suffix`, to `path` or else to standard output. Returns the number of rows."""
    wants = predictor._fitted().task.wants()
    with opened(source, spelling_of(predictor), wants) as file:
        added = {"prediction": predictor.predict(file)}
        if added["prediction"].dtype == object:
            chances = zip(predictor.classes_, predictor.predict_proba(file).T, strict=True)
            added |= {f"probability_{label}": values for label, values in chances}
        write_beside(file, added, suffix, path, wants)
        return file.rows
