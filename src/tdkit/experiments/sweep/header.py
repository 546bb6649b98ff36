"""What a sweep's folder says about it, and whether another call may add to that folder."""

from pathlib import Path
from typing import Any

from tdkit.core.arrays import Ints
from tdkit.experiments.results.labels import cell
from tdkit.experiments.sweep.fingerprints import fingerprint, of_problem
from tdkit.experiments.sweep.grid import Setting
from tdkit.experiments.sweep.worker import Task

_DEFAULT = "its default"


def describe(task: Task, settings: list[Setting], fixed: dict[str, Any], seeds: Ints) -> dict[str, Any]:
    """Each entry of "same" must stay as it is. It is a fingerprint, and then words for a person."""
    problem, scoring = task.source.problem, task.scoring
    truth = "none" if task.truth is None else "the exact values" if task.truth is True else "given values"
    same = {
        "env": [fingerprint([of_problem(problem), problem.limit]), problem.name],
        "length": [f"{scoring.total:,} {scoring.unit}"] * 2,
        "score": [scoring.measure] * 2,
        "truth": [fingerprint(task.truth), truth],
        "points": [str(scoring.points)] * 2,
    }
    options: dict[str, dict[str, Any]] = {}
    keys, digests = [], {}
    for cls, given, row in settings:
        changed = {}
        for name, value in given.items():
            if (where := (cls, name, id(value))) not in digests:
                digests[where] = _digest(cls.declared[name], value)
            if digests[where] != _DEFAULT:
                changed[name] = digests[where]
            if name in row or name in fixed:
                entry = options.setdefault(name, {"varied": name in row, "values": {}})
                entry["values"][digests[where]] = str(cell(value))
        own = {name: digest for name, digest in changed.items() if name not in row and name not in fixed}
        if (algorithm := f"algorithm {row['algorithm']}") not in same:
            same[algorithm] = [fingerprint([cls, own]), cls.__name__]
        keys.append(fingerprint([row["algorithm"], changed]))
    for name, entry in options.items():  # with several grids, some may leave it out
        if any(name in cls.declared and name not in given for cls, given, _ in settings):
            entry["values"][_DEFAULT] = _DEFAULT
    rows = [setting.row for setting in settings]
    return {
        "same": same,
        "options": options,
        "scoring": list(scoring),
        "fixed": {name: cell(value) for name, value in fixed.items()},
        "keys": keys,
        "rows": rows,
        "seeds": _spans(seeds),
    }


def _digest(option: Any, value: Any) -> str:
    digest = fingerprint(option.checked(value))
    return _DEFAULT if digest == fingerprint(option.default) else digest


def _spans(seeds: Ints) -> list[list[int]]:
    """The first and last of each stretch of consecutive seeds."""
    gaps = seeds[1:] != seeds[:-1] + 1
    firsts, lasts = [seeds[0], *seeds[1:][gaps]], [*seeds[:-1][gaps], seeds[-1]]
    return [[int(first), int(last)] for first, last in zip(firsts, lasts, strict=True)]


def extend(old: dict[str, Any], new: dict[str, Any], settings: list[Setting], folder: Path) -> dict[str, Any]:
    """The header for both, unless they differ in more than seeds, learners and the values of the grid."""

    def refuse(name: str, before: str, now: str) -> None:
        change = f"{name} was {before}, and is now {now}" if before != now else f"{name} ({now}) has changed"
        raise ValueError(
            f"{folder} holds another sweep: {change}. Only seeds, algorithms and grid values can be added. "
            "Use a new folder, or the same settings."
        )

    for name, (digest, words) in new["same"].items():
        if name in old["same"] and old["same"][name][0] != digest:
            refuse(name, old["same"][name][1], words)
    options, unset = {}, {"varied": False, "values": {_DEFAULT: _DEFAULT}}
    classes = {row["algorithm"]: cls for cls, _, row in settings}
    earlier = [classes.get(algorithm) for algorithm in {row["algorithm"] for row in old["rows"]}]
    for name in old["options"] | new["options"]:
        silent = earlier if name not in old["options"] else classes.values()
        if all(cls and name not in cls.declared for cls in silent):  # one side's learners do not have it
            options[name] = (old["options"] | new["options"])[name]
            continue
        before, now = old["options"].get(name, unset), new["options"].get(name, unset)
        varied = before["varied"] or now["varied"]
        if not (before["varied"] and now["varied"]) and not before["values"].keys() & now["values"].keys():
            refuse(name, *(" or ".join(side["values"].values()) for side in (before, now)))
        options[name] = {"varied": varied, "values": before["values"] | now["values"]}
    rows = dict(zip(old["keys"], old["rows"], strict=True))
    for key, row in zip(new["keys"], new["rows"], strict=True):
        rows[key] = rows.get(key, {}) | row
    return new | {
        "same": old["same"] | new["same"],
        "options": options,
        "fixed": {name: value for name, value in new["fixed"].items() if not options[name]["varied"]},
        "keys": list(rows),
        "rows": list(rows.values()),
        "seeds": [list(span) for span in sorted({*map(tuple, old["seeds"] + new["seeds"])})],
    }
