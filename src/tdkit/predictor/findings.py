"""Gathers what `tdkit fit` prints and what the report shows, as plain values and arrays."""

from typing import Any

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.fitting.search import Search
from tdkit.predictor.fitting.study import Study
from tdkit.reports.predictor_page import Findings, HeldOut

KINDS = {"plain": "linear", "curved": "linear, with logarithms", "trees": "trees or regressor"}


def facts_of(study: Study) -> dict[str, Any]:
    census, task, gaps = study.census, study.task, study.sample.gaps[~study.sample.last]
    usual = float(np.median(gaps)) if len(gaps) else 0.0
    features = [
        {
            "name": name,
            "kind": kind,
            "missing": census.missing(name),
            "levels": len(census.levels.get(name, ())) or None,
        }
        for name, kind in task.features.items()
    ]
    return {
        "predicts": task.describe(),
        "rows": census.rows,
        "sequences": census.finished + census.unfinished,
        "finished": census.finished,
        "unfinished": census.unfinished,
        "sampled_rows": len(study.sample),
        "usual_step": usual,
        "time_unit": task.time_unit if task.time_kind == "date" else task.time,
        "gaps": int((gaps > 1.5 * usual).sum()),
        "features": features,
    }


def findings_of(study: Study, search: Search | None, trial: Any) -> Findings:
    if search is None:
        return Findings([], [], [], [], {}, None, "", "")
    task, sequences, steps = study.task, study.sample, search.steps
    values, lam = search.nested(), search.choice().main.lam
    shown = int(np.argmax(steps.rewards.sum(axis=1)))  # of several labels, the commonest
    surprises = steps.surprises(values)
    targets = steps.returns(values, lam)[shown]
    seen = np.where(steps.unseen < 0.05, steps.realised[shown], np.nan)

    # A typical sequence: finished if any is, and not too long to read.
    order = np.lexsort((np.abs(sequences.lengths - 8), ~steps.ends[steps.last]))
    start, length = sequences.starts[order[0]], sequences.lengths[order[0]]
    worked = [
        [
            *_where(sequences, row),
            *(float(a[row]) if steps.known[row] or i == 0 else None for i, a in enumerate(numbers)),
        ]
        for numbers in [(values[shown], steps.rewards[shown], steps.discounts, surprises, targets, seen)]
        for row in range(start + max(length - 12, 0), start + length)
    ]
    largest = np.argsort(-np.abs(np.nan_to_num(surprises)), kind="stable")[: min(10, steps.known.sum())]
    after = np.where(steps.last, np.nan, np.roll(values[shown], -1))
    surprising = [
        [*_where(sequences, row), values[shown, row], steps.rewards[shown, row], after[row], surprises[row]]
        for row in largest
    ]
    paths = [
        (str(_where(sequences, start)[0]), values[shown, rows], seen[rows])
        for start, length in zip(sequences.starts[:6], sequences.lengths, strict=False)
        for rows in [slice(start, start + min(length, 2000))]
    ]
    held_out = trial and HeldOut(
        sequences.positions[trial.rows],
        trial.weights,
        trial.returns[shown],
        {name: predicted[shown] for name, predicted in trial.predictions.items()},
        {
            name: ((predicted - trial.returns) ** 2).sum(axis=0)
            for name, predicted in trial.predictions.items()
        },
    )
    label = f"chance of {task.classes[shown]}" if task.classes else "prediction"
    names = [task.sequence or "sequence", task.time]
    return Findings(names, worked, surprising, paths, _by_lambda(search), held_out, label, f"{lam:g}")


def _where(sequences: Sequences, row: int) -> list[str]:
    names = sequences.task.sequence, sequences.task.time
    return [str(sequences.column(name, [row]).shown(0)) if name else "" for name in names]


def _by_lambda(search: Search) -> dict[str, tuple[list[float], Floats]]:
    """For each kind of model, the least mean squared error at each λ that was tried."""
    least: dict[str, dict[float, float]] = {}
    for candidate in search.candidates:
        curve, loss = least.setdefault(KINDS[candidate.view], {}), float(search.losses(candidate).mean())
        curve[candidate.lam] = min(loss, curve.get(candidate.lam, loss))
    return {
        kind: (sorted(curve), np.array([curve[lam] for lam in sorted(curve)]))
        for kind, curve in least.items()
    }
