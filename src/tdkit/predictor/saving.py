"""A predictor as JSON and arrays. A user's regressor is stored by skops, which runs no code to load it."""

import dataclasses
import zipfile
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from tdkit.predictor.curves.bands import Bands
from tdkit.predictor.curves.design import Expansion
from tdkit.predictor.curves.direct import DirectModel, Rate
from tdkit.predictor.curves.fixed_horizon import FixedHorizonModel
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.curves.outlook import Outlook
from tdkit.predictor.curves.product_limit import ProductLimit
from tdkit.predictor.data.clocks import FeatureClock
from tdkit.predictor.data.open_sequences import PredictorMemory, Tails
from tdkit.predictor.data.preprocessing import MOST_FEATURES, Category, Number, RowEncoder
from tdkit.predictor.data.time_axis import TimeAxis
from tdkit.predictor.data.timeline import inputs_of
from tdkit.predictor.fitting.fit import Fit
from tdkit.predictor.solvers.least_squares import LinearModel
from tdkit.predictor.targets import TARGETS, PredictionTarget
from tdkit.predictor.task import Task
from tdkit.regression import stored
from tdkit.regression.estimators import Regressors
from tdkit.regression.forest import Forest
from tdkit.tables.columns import Column

# These tags, and the names of the records' fields, are the file format. A class may be renamed freely.
RECORDS = {
    "Bands": Bands,
    "Category": Category,
    "Column": Column,
    "Curves": Curves,
    "DirectModel": DirectModel,
    "Encoder": RowEncoder,
    "Expansion": Expansion,
    "FeatureClock": FeatureClock,
    "Fit": Fit,
    "FixedHorizonModel": FixedHorizonModel,
    "Forest": Forest,
    "Linear": LinearModel,
    "Memory": PredictorMemory,
    "Number": Number,
    "Outlook": Outlook,
    "ProductLimit": ProductLimit,
    "Rate": Rate,
    "Regressors": Regressors,
    "Tails": Tails,
    "Task": Task,
    "TimeAxis": TimeAxis,
}
_TAGS = {record: tag for tag, record in RECORDS.items()}


def content(parameters: dict[str, Any], state: Any) -> dict[str, Any]:
    for name in ("features", "categorical", "missing", "names"):
        if isinstance(parameters[name], Iterable) and not isinstance(parameters[name], str):
            parameters[name] = list(parameters[name])
    if not isinstance(parameters["until"], str | Real | None):  # a date of some kind
        parameters["until"] = str(parameters["until"])
    return {"parameters": _packed(parameters), "state": _packed(state)}


def restored(content: dict[str, Any], trusted: Iterable[str]) -> tuple[dict[str, Any], Any]:
    try:
        parameters, state = (_unpacked(content[name], list(trusted)) for name in ("parameters", "state"))
        fit = state if isinstance(state, Fit) else None
        while fit:
            _check(fit)
            fit = fit.partner
        return parameters, state
    except (AttributeError, LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"This predictor cannot be loaded: {error}") from None


def _check(fit: Fit) -> None:
    """Refuses a model that does not fit its task, before anything relies on it."""
    if fit.encoder.width > MOST_FEATURES:
        raise ValueError("its model does not match its task")
    features = np.zeros((fit.encoder.width, 1))
    for curves in (fit.model, fit.completion):
        if isinstance(curves, Curves) and curves.bootstrapped:
            curves.bootstrapped.check(len(inputs_of(features, 0, 0)))
    if isinstance(fit.model, Forest):
        fit.model.check(fit.encoder.width)
    predict = fit.model.open_end_values if isinstance(fit.model, Curves) else fit.model.values
    if len(predict(features)) != max(len(fit.task.classes), 1):
        raise ValueError("its model does not match its task")


def _packed(value: Any) -> Any:
    if isinstance(value, PredictorMemory):
        value = value.compacted()
    if isinstance(value, PredictionTarget):
        return value.name
    if type(value) in _TAGS:
        names = (
            value._fields
            if isinstance(value, Column)
            else [field.name for field in dataclasses.fields(value)]
        )
        return {_TAGS[type(value)]: {name: _packed(getattr(value, name)) for name in names}}
    if isinstance(value, dict):  # its keys are the user's words, so they are kept from being read as ours
        return {"dict": [[key, _packed(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"labels": value.tolist()}
    if isinstance(value, tuple):
        return {"tuple": list(map(_packed, value))}
    if isinstance(value, list):
        return list(map(_packed, value))
    if hasattr(value, "get_params"):
        return {"skops": np.frombuffer(stored.dumps(value), np.uint8)}
    return value


def _unpacked(value: Any, trusted: list[str]) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, trusted) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    if tag == "dict":
        return {key: _unpacked(item, trusted) for key, item in body}
    if tag == "labels":
        return np.array(body, object)
    if tag == "tuple":
        return tuple(_unpacked(body, trusted))
    if tag == "skops":
        return stored.loads(body.tobytes(), trusted)
    fields = {name: _unpacked(item, trusted) for name, item in body.items()}
    if tag == "Task":
        fields["target"] = TARGETS[fields["target"]]
    return RECORDS[tag](**fields)
