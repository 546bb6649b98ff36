"""`partial_fit`: rows wait until there is something to learn, and then a linear model is kept up."""

from dataclasses import replace
from typing import Any, TypeAlias

from tdkit.predictor.data.open_sequences import Tails
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.fitting.fit import Fit, update_fit
from tdkit.predictor.fitting.stages import fit_study
from tdkit.predictor.fitting.study import Study, with_features
from tdkit.predictor.options import Options
from tdkit.predictor.solvers.least_squares import LinearModel
from tdkit.predictor.task import Task
from tdkit.tables.frames import OpenTable

State: TypeAlias = Fit | tuple[Task, Tails] | None
"""A fit, or the rows that are waiting, or nothing yet."""


def check(task: Task, options: Options, until: Any, state: State) -> None:
    """Refuses what cannot be brought up to date."""
    fit = state.for_updates() if isinstance(state, Fit) else None
    timed_by = task.timed_by or (fit and fit.task.timed_by)
    if timed_by or until not in (None, "last_row"):
        raise ValueError(
            f"partial_fit does not go with {timed_by or 'until'}, whose curves need whole sequences. Call "
            "fit on the table so far"
        )
    if options.model not in ("auto", "linear") or (fit and not isinstance(fit.model, LinearModel)):
        raise ValueError('partial_fit works with linear models, not trees or regressors. Use model="linear"')
    if fit and (fit.memory is None or fit.memory.settled is None):
        raise ValueError(
            "This model has not kept its open sequences, as fit does not when there are too many. Use "
            "partial_fit from the first rows on"
        )


def task_of(state: State) -> Task | None:
    """With all that earlier tables have settled."""
    if isinstance(state, Fit):
        return state.task
    return state[0] if state else None


def updated(state: State, task: Task, options: Options, table: OpenTable) -> State:
    """The state after the table's rows."""
    task = task_of(state) or with_features(task, options, table)
    task = replace(task, habits=table.spelling.habits)
    sequences = Sequences.sort(task, table.read(task.wants()))
    if not len(sequences):
        return state
    if isinstance(state, Fit):
        return update_fit(replace(state.for_updates(), task=task), sequences, options)
    if state:
        sequences = state[1].resume(sequences)[0]
    study = Study(Loaded(sequences), task, replace(options, model="linear"), lambda: None)
    if study.nothing_to_learn() or len(study.task.classes) == 1 or study.has_one_outcome:
        waiting = Tails.of(sequences, steps_of(sequences), study.plain_encoder, learned=False)
        return replace(study.task, classes=()), waiting
    study.check()
    return fit_study(study, refusing=False, nightly=True).fit
