"""A table made ready to learn from: its task, its census, its encoders and a sample to choose on."""

import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from tdkit.core.arrays import Floats
from tdkit.predictor.data import identifiers, leaks, periods, watching
from tdkit.predictor.data.censoring import FEWEST_UNITS, Folds
from tdkit.predictor.data.census import Census
from tdkit.predictor.data.laying_out import timeline_of
from tdkit.predictor.data.preprocessing import MOST_FEATURES, RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded, RowSource, source_of
from tdkit.predictor.data.steps import Steps, steps_of
from tdkit.predictor.data.timeline import Timeline
from tdkit.predictor.fitting.search import CENSORED, Search
from tdkit.predictor.options import OTHERS, Options
from tdkit.predictor.solvers import passes
from tdkit.predictor.targets import Outcome, Reward
from tdkit.predictor.task import Task
from tdkit.tables.frames import OpenTable

MOST_LABELS = 50
MOST_LEVELS = {"linear": 256, "trees": 16}  # with an indicator each
SAMPLE = 150_000  # rows
MOST_TRANSACTIONS = 5_000_000  # that are read from a file or a Dask frame that is too large for memory


def with_features(task: Task, options: Options, table: OpenTable) -> Task:
    """Finds the columns. Their kinds are left for `with_kinds`."""
    roles = {table.find(name): name for name in task.wants()}
    names = [roles.get(table.find(name), name) for name in options.features if name != OTHERS]
    known_at_the_row = {task.time, task.horizon_column}
    if task.reward_timing == "with_row" and not task.period:
        known_at_the_row.add(task.column)
    if barred := [name for name in names if name in roles.values() and name not in known_at_the_row]:
        why = "names the sequence" if barred[0] == task.sequence else "is part of the target"
        raise ValueError(f"Column {barred[0]!r} {why}, so it cannot be among the features")
    if OTHERS in options.features:
        taken = {*roles, *map(table.find, names)}
        unnamed = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")  # a saved index
        names += [
            name for i, name in enumerate(table.names) if i not in taken and not unnamed.fullmatch(name)
        ]
    if len(names) > MOST_FEATURES:
        raise ValueError(f"There are {len(names):,} features, and the limit is {MOST_FEATURES:,}")
    labelled = {table.find(name) for name in options.categorical}
    features = {name: "text" if table.find(name) in labelled else "any" for name in names}
    return replace(
        task, features=features, column_kind="text" if table.find(task.column) in labelled else "any"
    )


def with_until_column(task: Task, until: Any, table: OpenTable) -> Task:
    """Notes whether `until` names a column. A column that has no other role comes before a keyword."""
    if isinstance(until, str) and (found := table.matches(until)):
        taken = [place for name in task.wants() if name not in task.features for place in table.matches(name)]
        if found[0] not in taken:
            return replace(task, until_column=until)
    return task


def study_of(table: OpenTable, task: Task, options: Options, until: Any, tick: Callable[[], None]) -> "Study":
    """Reads a table, and refuses what cannot be learned from it."""
    task = with_features(with_until_column(task, until, table), options, table)
    source = source_of(table, task, options.lags)
    if not len(source.head(task, 1)):
        raise ValueError("The table has no rows")
    task = replace(
        task, habits=table.spelling.habits, until=watching.until_of(task, until, source, table.spelling)
    )
    if task.timed_by:
        options.refuse_with(task.timed_by)
    if task.period:
        by_period = periods.as_periods(source.head(task, MOST_TRANSACTIONS), options.seed)
        source, task = Loaded(by_period), by_period.task
    study = Study(source, task, options, tick)
    study.check()
    if task.timed_by:
        watching.check_until(study.sample, study.steps)
        watching.check_horizons(study.sample)
    if until is None and isinstance(options.model, str) and not (options.settled or options.incremental):
        watching.ask_for_until(study.sample, study.steps)
    return study


def with_kinds(sequences: Sequences) -> Task:
    task, columns = sequences.task, sequences.columns
    features = {name: columns[name].kind for name in task.features}
    target = columns[task.column]
    if isinstance(task.target, Outcome) and target.kind == "date":
        raise ValueError(f"The outcome {task.column!r} holds dates. For the time until an event, use time_to")
    # Whether numbers are all 0 and 1 is for the census to say.
    kind = "text" if target.kind == "text" else "number" if target.given().any() else task.column_kind
    return replace(task, features=features, time_kind=columns[task.time].kind, column_kind=kind)


class Study:
    def __init__(self, source: RowSource, task: Task, options: Options, tick: Callable[[], None]) -> None:
        self.source, self.options, self.tick = source, options, tick
        head = source.head(task, SAMPLE)
        task = with_kinds(head)
        ids = set(identifiers.numeric_ids(head)) - set(options.features)
        task = replace(task, features={name: kind for name, kind in task.features.items() if name not in ids})
        self.census: Census = source.total(task, passes.count)
        self.task = _with_outcomes(task, self.census) if isinstance(task.target, Outcome) else task
        if isinstance(task.target, Reward):
            self.task = replace(task, never_negative=self.census.least_reward >= 0)
        self.plain_encoder = RowEncoder.of(list(task.features), self.census, options.lags)

    def check(self) -> None:
        if fault := self.nothing_to_learn():
            raise ValueError(fault)
        # With a few outcomes, any column could match by chance.
        if OTHERS in self.options.features and (
            not isinstance(self.task.target, Outcome) or self.census.finished >= leaks.FEWEST
        ):
            leaks.refuse_leaks(self.sample, self.steps, trusted=self.options.features)

    def nothing_to_learn(self) -> str:
        task = self.task
        if not self.census.finished and not (task.bounded and isinstance(task.target, Reward)):
            cause = task.target.why_nothing_finishes(task)
            if isinstance(task.target, Reward):
                return f"No sequence finishes, so with gamma = 1 {cause}"
            return f"No sequence finishes, so {task.describe()} cannot be learned: {cause}"
        single_rows = self.census.rows == self.census.finished + self.census.unfinished
        if single_rows and not task.timed_by and not self.steps.known.any():
            return "Every sequence is a single unfinished row or event, so there is no step to learn from"
        return ""

    @cached_property
    def sample(self) -> Sequences:
        # Choosing takes time in proportion to the square of the width.
        levels = sum(
            1 if part.width > MOST_LEVELS["linear"] else part.width for part in self.plain_encoder.parts
        )
        width = (levels + 1) * (self.options.lags + 1) * max(len(self.task.classes), 1)
        rows = int(min(max(4e8 / width**2, 5000), SAMPLE))
        return self.source.head(self.task, rows).sample(rows, self.options.seed)

    @cached_property
    def steps(self) -> Steps:
        return steps_of(self.sample)

    def _encoder(self, model: str) -> RowEncoder:
        encoder = self.plain_encoder
        if encoder.wider_than(MOST_LEVELS[model]):
            rows = self.source.head(self.task, 10 * SAMPLE)
            encoder = encoder.narrowed(MOST_LEVELS[model], rows, steps_of(rows))
        if (width := encoder.width * max(len(self.task.classes), 1)) > MOST_FEATURES:
            raise ValueError(
                f"The features, with their levels and lags, need {width:,} weights, and the limit is "
                f"{MOST_FEATURES:,}. Use fewer features or lags"
            )
        return encoder

    @cached_property
    def encoder(self) -> RowEncoder:
        return self._encoder("linear")

    @cached_property
    def encoders(self) -> dict[str, RowEncoder]:
        """The features that each kind of model takes, the simplest kind first."""
        model, encoders = self.options.model, {"plain": self.encoder}
        if model == "auto" and self.encoder.width < (curved := self.encoder.curved(self.sample)).width <= 100:
            encoders["curved"] = curved
        if model != "linear":
            narrower = isinstance(model, str) and self.plain_encoder.wider_than(MOST_LEVELS["trees"])
            encoders["trees"] = self._encoder("trees") if narrower else self.encoder
        return encoders

    @property
    def has_one_outcome(self) -> bool:
        """Whether some sequences are open, and all the others ended in the same way."""
        return self.task.probabilities and self.census.unfinished > 0 and len(self.census.outcomes) == 1

    @cached_property
    def is_censored(self) -> bool:
        """Whether much of the returns was not seen, in enough sequences to learn curves from."""
        units = int(Folds.of(self.sample).unit.max()) + 1
        return bool(self.steps.unseen.mean() > CENSORED) and units >= FEWEST_UNITS

    @cached_property
    def timeline(self) -> Timeline:
        return timeline_of(self.sample, self.encoder, self.options.seed)

    def time_of(self, ticks: Any) -> Any:
        """Ticks of the timeline in units of time. Where a tick is a row, it lasts the mean gap."""
        axis, gaps = self.timeline.axis, self.sample.gaps[~self.sample.last]
        return ticks * (gaps.mean() if axis.by_rows and len(gaps) else axis.tick)

    def length(self, ticks: float) -> str:
        """The same in words."""
        return self.task.length(self.time_of(ticks))

    def search(self, open_values: Floats | None = None, *, complete: bool = False) -> Search | None:
        """Tries the models on held-out folds. None if there are too few sequences to hold any out.

        `open_values` stand in for what follows the open sequences: in the scores and, with `complete`, in the
        training too.
        """
        folds, steps = Folds.of(self.sample), self.steps
        if not folds.suffice(steps.known if self.task.discounted else steps.ends):
            return None
        if complete and open_values is not None:
            steps, open_values = steps.completed(open_values), None
        x = self.encoder.matrix(self.sample)
        views = {view: x if e is self.encoder else e.matrix(self.sample) for view, e in self.encoders.items()}
        return Search(
            self.task, self.options, views, steps, folds, self.tick, self.census.rows, open_values
        ).run()


def _with_outcomes(task: Task, census: Census) -> Task:
    if task.column_kind != "text":
        return replace(task, column_kind="boolean") if census.finished and census.outcomes <= {0, 1} else task
    if len(census.outcomes) > MOST_LABELS:
        raise ValueError(
            f"The outcome {task.column!r} has {len(census.outcomes):,} different labels, and the limit is "
            f"{MOST_LABELS}. Group the rare ones"
        )
    labels = sorted(census.outcomes, key=str.casefold)
    for one, other in itertools.pairwise(labels):
        if one.casefold() == other.casefold():
            raise ValueError(f"The outcome {task.column!r} has both {one!r} and {other!r}. Spell it one way")
    return replace(task, classes=tuple(sorted(census.outcomes)))
