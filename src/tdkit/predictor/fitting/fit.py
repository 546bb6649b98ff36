"""A fitted model, and the final fit of a linear model, boosted trees or a regressor to all the rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.curves.outlook import Outlook
from tdkit.predictor.data.open_sequences import PredictorMemory, Tails
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded, RowSource
from tdkit.predictor.data.steps import Steps, steps_of
from tdkit.predictor.fitting.search import Candidate, Search
from tdkit.predictor.fitting.study import Study
from tdkit.predictor.options import Options
from tdkit.predictor.solvers import fitted_td, least_squares, passes
from tdkit.predictor.solvers.least_squares import LinearModel
from tdkit.predictor.task import Task
from tdkit.regression.forest import Forest

MOST_REMEMBERED = 2**23  # numbers that `fit` keeps in case `partial_fit` follows
MOST_REGRESSED = 2_000_000  # rows of a file or a Dask frame that trees and other regressors are fitted on
UNVALIDATED_LAM, UNVALIDATED_PENALTY = 0.9, 1.0  # where nothing is held out to choose on


@dataclass(frozen=True)
class Fit:
    """All that a predictor has learned."""

    task: Task
    encoder: RowEncoder
    model: Any  # Curves, LinearModel, Forest or Regressors
    lam: float
    penalty: float | None = None
    trust: float = 1.0  # see `passes.Summing`; it is under 1 only in files of format 1
    memory: PredictorMemory | None = None
    share: float = 1.0  # of the prediction that is this model's; the rest is its partner's
    partner: "Fit | None" = None  # a linear model, which `partial_fit` carries on from
    completion: Curves | None = None  # what values a linear model's open ends
    outlook: Outlook | None = None
    zero_at_events: bool = True  # False in files of format 1, whose models learned from events' rows

    def summary(self) -> tuple[str, float, float | None]:
        """The kind of model in words, λ and the penalty."""
        if isinstance(self.model, Curves):
            return self.model.describe(), self.lam, self.penalty
        if self.partner and self.share < 1:
            return (
                "trees and linear",
                self.lam if self.share > 0.5 else self.partner.lam,
                self.partner.penalty,
            )
        return (
            {LinearModel: "linear", Forest: "trees"}.get(type(self.model), "regressor"),
            self.lam,
            self.penalty,
        )

    def for_updates(self) -> "Fit":
        """The fit that `partial_fit` carries on from."""
        if self.partner and isinstance(self.model, Curves):
            return replace(self.partner, completion=self.model)
        return self.partner or self


def fit_chosen(
    study: Study, search: Search | None, completion: Curves | None, *, remember: bool = False
) -> Fit:
    """Fits what the search chose to all the rows. `completion`, if any, values the open ends."""
    if search is None:
        if study.options.model in ("auto", "linear"):
            return fit_linear(study, None, completion, remember=remember)
        return _regressed(study, None, None, completion)
    linear, regressed, share = search.choice()
    if regressed is None:
        return fit_linear(study, linear, completion, remember=remember)
    # Even with no share in the predictions, the linear model is kept: `partial_fit` carries on from it.
    partner = fit_linear(study, linear, completion) if linear else None
    return replace(_regressed(study, search, regressed, completion), share=share, partner=partner)


def _lam(options: Options, best: Candidate | None) -> float:
    if best:
        return best.lam
    return UNVALIDATED_LAM if options.lam is None else options.lam


def fit_linear(
    study: Study, best: Candidate | None, completion: Curves | None, *, remember: bool = False
) -> Fit:
    """LSTD(λ), or the incremental rule, at the settings of `best`."""
    options, task, census, lam = study.options, study.task, study.census, _lam(study.options, best)
    encoder = study.encoders[best.view] if best else study.encoder
    start = LinearModel(options.link(task), np.zeros((max(len(task.classes), 1), encoder.width)))
    if options.incremental:
        sequences = study.source.head(task, census.rows)
        return _incremental(Fit(task, encoder, start, lam, 0.0), sequences, options, repeat=not remember)
    penalty = options.penalty
    if penalty is None:
        penalty = best.penalty * census.rows if best else UNVALIDATED_PENALTY
    if options.penalty is None and len(census.outcomes) == 1:  # a few wins in a row are no certainty
        start = replace(start, prior=1.0)
    elif best:
        start = replace(start, weights=np.mean([model.weights for model in best.models], axis=0))
    kept = census.finished + census.unfinished * (encoder.width + len(task.wants()) * (options.lags + 1))
    blank = Fit(task, encoder, start, lam, penalty, completion=completion)
    return _solved(blank, study.source, remember or kept <= MOST_REMEMBERED, tick=study.tick)


def _regressed(study: Study, search: Search | None, best: Candidate | None, completion: Curves | None) -> Fit:
    task, encoder, lam = study.task, study.encoders["trees"], _lam(study.options, best)

    def rows_of(sequences: Sequences) -> tuple[Floats, Steps]:
        x, steps = encoder.matrix(sequences), steps_of(sequences)
        return x, steps.completed(completion.open_end_values(x[:, steps.open])) if completion else steps

    if search is None or best is None:
        x, steps = rows_of(study.sample)
        recipe, start, rounds = (
            fitted_td.recipe_for(task, study.options, steps),
            np.zeros_like(steps.rewards),
            30,
        )
    else:
        x, steps, recipe = search.views["trees"], search.steps, best.recipe
        if len(study.sample) < study.census.rows:
            sequences = study.source.head(task, MOST_REGRESSED)
            x, steps = rows_of(sequences)
            recipe = recipe.on_more(len(sequences) / len(study.sample))
        start = np.mean([model.values(x) for model in best.models], axis=0)
        rounds = 1 if isinstance(study.options.model, str) else 10
    study.tick()
    return Fit(task, encoder, fitted_td.converged(recipe, task, x, steps, start, lam, rounds), lam)


def with_recent_rows(fit: Fit, source: RowSource) -> Fit:
    """With the rows that lags will need, when only the open sequences' new rows are given to predict."""
    if not fit.encoder.lags or fit.memory:
        return fit
    tails = source.total(fit.task, partial(passes.keep_tails, fit.encoder))
    return replace(fit, memory=PredictorMemory([Tails.join(tails)]))


def _summing(fit: Fit, remember: bool, inherited: tuple[Ints, Floats] | None = None) -> passes.Summing:
    completion = fit.completion.open_end_values if fit.completion else None
    return passes.Summing(fit.encoder, fit.model, fit.lam, remember, inherited, completion, fit.trust)


def _solved(
    old: Fit,
    source: RowSource,
    remember: bool,
    inherited: tuple[Ints, Floats] | None = None,
    tick: Any = lambda: None,
) -> Fit:
    """Adds the source's rows to what `old` remembers."""
    memory = old.memory or PredictorMemory([])
    settled = 0.0 if memory.settled is None else memory.settled
    opened = 0.0 if memory.opened is None else memory.opened
    latest: list[passes.Systems] = []

    def system_at(model: LinearModel) -> Floats:
        sums = source.total(old.task, _summing(replace(old, model=model), remember, inherited))
        latest[:] = [sums]
        tick()
        return np.asarray(settled + sums.settled + opened + sums.opened)

    model = least_squares.fixed_point(old.model, system_at, old.penalty or 0.0)
    if not remember:
        return replace(old, model=model)
    sums = latest[0]
    memory = replace(memory, settled=settled + sums.settled, opened=opened + sums.opened)
    return replace(old, model=model, memory=memory.with_batch(Tails.join(sums.tails)))


def _incremental(old: Fit, sequences: Sequences, options: Options, *, repeat: bool) -> Fit:
    from tdkit.predictor.solvers.incremental import learn  # only this solver needs the engine

    steps, x = steps_of(sequences), old.encoder.matrix(sequences)
    weights = learn(old.model.weights, x, steps, old.task.gamma or 0.0, old.lam, options.alpha, repeat)
    memory = (old.memory or PredictorMemory([], np.zeros(0))).with_batch(
        Tails.of(sequences, steps, old.encoder)
    )
    return replace(old, model=LinearModel("identity", weights), memory=memory)


def update_fit(old: Fit, new: Sequences, options: Options) -> Fit:
    """Learns from new rows, with the preprocessing, λ and the penalty as they were."""
    memory = old.memory
    assert memory is not None
    assert memory.settled is not None
    has_sums = memory.settled.size > 0  # the incremental solver keeps none
    if has_sums and memory.opened is None:
        (tails,) = memory.batches
        tails = replace(tails, scores=old.model.weights @ _open_ends(old, tails))
        memory = replace(memory, batches=[tails], opened=_open_system(old, tails))
    tails = memory.tails_of(new.keys)
    sequences, resumed, traces = tails.resume(new)
    if memory.opened is not None:  # the sequences that go on are no longer open where they were
        memory = replace(memory, opened=memory.opened - _open_system(old, tails))
    census, _ = passes.count(sequences)
    task = replace(old.task, never_negative=old.task.never_negative and census.least_reward >= 0)
    old = replace(old, task=task, encoder=old.encoder.covering(census), memory=memory, outlook=None)
    if not has_sums:
        return _incremental(old, sequences, options, repeat=False)
    return _solved(old, Loaded(sequences), True, (resumed, traces))


def _open_ends(fit: Fit, tails: Tails) -> Floats:
    return fit.encoder.matrix(tails.sequences(fit.task))[:, tails.stops - 1]


def _open_system(fit: Fit, tails: Tails) -> Floats:
    return _summing(fit, False).open_system(_open_ends(fit, tails), tails.carries, tails.scores)
