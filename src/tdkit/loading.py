"""`td.load`."""

from typing import Any

from tdkit.core import checks, storage
from tdkit.core.files import PathLike, expanded


def load(path: PathLike, **code: Any) -> Any:
    """Open a saved learner or predictor, or a sweep's folder. No code is run.

    Code is never saved, so pass again whatever was code: `env=`, `features=`, `policy=`, `behavior=`,
    `network=` or `cls=`. The error names what is missing.
    """
    if expanded(path).is_dir():
        from tdkit.experiments.sweep import api

        return api.load(path)
    saved = storage.read(path)
    try:
        if saved.kind == "predictor":
            from tdkit.predictor.estimator import TDPredictor

            return TDPredictor.restore(saved.content, **code)
        if saved.kind == "learner":
            return _learner(path, saved, {name: value for name, value in code.items() if value is not None})
    except (LookupError, AttributeError, OverflowError, TypeError) as error:
        if code and isinstance(error, TypeError):  # the caller's arguments are the likelier cause
            raise
        raise ValueError(f"{path} is damaged: {error!r}") from None
    raise ValueError(f"{path} holds a {saved.kind!r}, which this version of tdkit cannot open")


def _learner(path: PathLike, saved: storage.Saved, code: dict[str, Any]) -> Any:
    from tdkit.methods import classes

    name, needs = saved.content["class"], saved.content["needs"]
    if missing := [need for need in needs if need not in code]:
        arguments = ", ".join(f"{need}=..." for need in missing)
        raise ValueError(
            f"{path} holds a {name} that was made with code, and code is never saved. "
            f"Pass it again: td.load(path, {arguments})."
        )
    if unknown := code.keys() - {*needs, "env", "cls", "features", "policy", "behavior", "network", "device"}:
        extra = min(unknown)
        raise TypeError(f"td.load has no argument {extra!r}.{checks.suggestion(extra, needs)}")
    cls = code.pop("cls", None) or classes().get(name)
    if cls is None and name == "FittedQ":
        from tdkit.offline.fitted_q import FittedQ

        cls = FittedQ
    if cls is None:
        raise ValueError(f"{path} holds a {name}, which this version of tdkit does not have")
    if getattr(cls, "__name__", None) != name:
        raise ValueError(f"{path} holds a {name}, so cls must be that class, not {checks.show.repr(cls)}")
    return cls.restore(saved, **code)
