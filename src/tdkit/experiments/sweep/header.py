"""What a sweep's folder says about it, and whether another call may add to that folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tdkit.core.arrays import Ints
from tdkit.core.fingerprints import UnseenError, fingerprint, of_everything
from tdkit.envs.instances.settings import unstarted
from tdkit.experiments.results.labels import cell
from tdkit.experiments.sweep.fingerprints import of_contents, of_problem
from tdkit.experiments.sweep.first_defaults import declared_defaults
from tdkit.experiments.sweep.grid import Setting
from tdkit.experiments.sweep.worker import Runner

_DEFAULT = "its default"
_UNSEEN = "unseen"  # in place of a digest


def describe(
    runner: Runner, settings: list[Setting], fixed: dict[str, Any], seeds: Ints, defaults: int
) -> dict[str, Any]:
    """The header of a sweep.

    "same" has what must stay as it is, each as a fingerprint and words for a person. "options" has the values
    of each option that the call gave, and "keys" a fingerprint of each setting. A fingerprint does not see
    all of a value, so "same" also has a digest of the contents of whatever is more than a number or a word.
    """
    same = _shared_by_all_runs(runner)
    options: dict[str, dict[str, Any]] = {}
    digests: dict[tuple[type, str, int], str] = {}  # a large grid repeats a few values many times
    keys = []
    for cls, given, row in settings:
        changed = {}
        for name, value in given.items():
            if (cls, name, id(value)) not in digests:
                default = declared_defaults(cls, defaults)[name]
                digests[cls, name, id(value)] = _digest(cls.declared[name], default, value, same)
            digest = digests[cls, name, id(value)]
            if digest != _DEFAULT:
                changed[name] = digest
            if name in row or name in fixed:
                entry = options.setdefault(name, {"varied": name in row, "values": {}})
                entry["values"][digest] = str(cell(value))
        algorithm = f"algorithm {row['algorithm']}"
        if algorithm not in same:
            own = {name: digest for name, digest in changed.items() if name not in row and name not in fixed}
            same[algorithm] = [fingerprint([cls, own]), cls.__name__]
            same[f"what {algorithm} reads"] = _contents(of_everything, cls, cls.__name__)
        keys.append(fingerprint([row["algorithm"], changed]))
    for name, entry in options.items():  # with several grids, some may leave it out
        if any(name in cls.declared and name not in given for cls, given, _ in settings):
            entry["values"][_DEFAULT] = _DEFAULT
    return {
        "same": same,
        "options": options,
        "scoring": list(runner.scoring),
        "fixed": {name: cell(value) for name, value in fixed.items()},
        "keys": keys,
        "rows": [setting.row for setting in settings],
        "seeds": _spans(seeds),
        "defaults": defaults,
    }


def _shared_by_all_runs(runner: Runner) -> dict[str, list[str]]:
    problem, scoring = runner.source.problem, runner.scoring
    if runner.truth is None:
        truth = "none"
    elif runner.truth is True:
        truth = "the exact values"
    else:
        truth = "given values"
    length = f"{scoring.total:,} {scoring.unit}"
    same = {
        "env": [fingerprint([of_problem(problem), problem.limit]), problem.name],
        "what env holds": _contents(of_contents, problem, problem.name),
        "length": [length, length],
        "score": [scoring.measure, scoring.measure],
        "truth": [fingerprint(runner.truth), truth],
        "points": [str(scoring.points), str(scoring.points)],
    }
    # What `reset` writes may be data too. It can be compared between calls whose environments are unused.
    if unstarted(problem.examined.given.unwrapped):
        same["what env was made with"] = _contents(
            partial(of_contents, with_state=True), problem, problem.name
        )
    return same


def _digest(option: Any, default: Any, value: Any, same: dict[str, list[str]]) -> str:
    """The fingerprint of an option's value. Its contents are added to `same`."""
    checked = option.checked(value)
    digest = fingerprint(checked)
    if digest == fingerprint(default):
        return _DEFAULT
    if isinstance(checked, str | int | float | None):
        return digest
    contents = _contents(of_everything, checked, str(cell(value)))
    if same.setdefault(f"what {option.name} {digest} holds", contents)[0] != contents[0]:
        return contents[0]  # another value in the grid has this fingerprint
    return digest


def _contents(digest_of: Callable[[Any], str], value: Any, words: str) -> list[str]:
    try:
        return [digest_of(value), words]
    except UnseenError as error:
        return [_UNSEEN, f"{words} holds {error}"]


def obstacle(header: dict[str, Any]) -> str | None:
    """Why a folder of this sweep cannot be resumed, if it cannot."""
    for digest, words in header["same"].values():
        if digest == _UNSEEN:
            return (
                f"{words}, so tdkit cannot tell whether it has changed. Open that within a function that "
                "makes the environment, or keep its data in arrays."
            )
    return None


def _spans(seeds: Ints) -> list[list[int]]:
    """The first and last of each stretch of consecutive seeds."""
    gaps = seeds[1:] != seeds[:-1] + 1
    firsts, lasts = [seeds[0], *seeds[1:][gaps]], [*seeds[:-1][gaps], seeds[-1]]
    return [[int(first), int(last)] for first, last in zip(firsts, lasts, strict=True)]


def extend(old: dict[str, Any], new: dict[str, Any], settings: list[Setting], folder: Path) -> dict[str, Any]:
    """The header for both sweeps. Refuses if they differ in more than seeds, learners and grid values."""
    if reason := obstacle(new):
        raise ValueError(f"The sweep in {folder} cannot be resumed: {reason}")
    for name, (digest, words) in new["same"].items():
        if name in old["same"] and old["same"][name][0] != digest:
            raise _another_sweep(folder, name, old["same"][name][1], words)
    options = _merged_options(old, new, settings, folder)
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


def _merged_options(
    old: dict[str, Any], new: dict[str, Any], settings: list[Setting], folder: Path
) -> dict[str, Any]:
    classes = {row["algorithm"]: cls for cls, _, row in settings}
    old_classes = [classes.get(algorithm) for algorithm in {row["algorithm"] for row in old["rows"]}]
    unset = {"varied": False, "values": {_DEFAULT: _DEFAULT}}
    merged = {}
    for name, entry in (old["options"] | new["options"]).items():
        other_side = old_classes if name not in old["options"] else classes.values()
        if all(cls and name not in cls.declared for cls in other_side):  # its learners have no such option
            merged[name] = entry
            continue
        before, now = old["options"].get(name, unset), new["options"].get(name, unset)
        both_vary = before["varied"] and now["varied"]
        if not both_vary and before["values"].keys().isdisjoint(now["values"]):
            raise _another_sweep(
                folder, name, " or ".join(before["values"].values()), " or ".join(now["values"].values())
            )
        merged[name] = {
            "varied": before["varied"] or now["varied"],
            "values": before["values"] | now["values"],
        }
    return merged


def _another_sweep(folder: Path, name: str, before: str, now: str) -> ValueError:
    change = f"{name} was {before}, and is now {now}" if before != now else f"{name} ({now}) has changed"
    return ValueError(
        f"{folder} holds another sweep: {change}. Only seeds, algorithms and grid values can be added. "
        "Use a new folder, or the same settings."
    )
