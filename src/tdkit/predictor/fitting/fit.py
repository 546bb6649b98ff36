"""Fits a model to a study, or brings a linear one up to date."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.open_sequences import Memory, Tails
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded, RowSource
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.fitting.search import Candidate, Search
from tdkit.predictor.fitting.study import Study
from tdkit.predictor.options import Options
from tdkit.predictor.solvers import fitted_td, least_squares, passes
from tdkit.predictor.solvers.least_squares import Linear
from tdkit.predictor.task import Task
from tdkit.tables.frames import Columns

MOST_REMEMBERED = 2**23  # numbers that `fit` keeps in case `partial_fit` follows
MOST_REGRESSED = 2_000_000  # rows of a file or a Dask frame that trees and other regressors are fitted on
UNVALIDATED = 0.9, 1.0  # λ and the penalty, where there are too few sequences to choose on


@dataclass(frozen=True)
class Fit:
    task: Task
    encoder: RowEncoder
    model: Any  # Linear, Forest or Regressors
    lam: float
    penalty: float | None = None
    trust: float = 1.0
    memory: Memory | None = None
    share: float = 1.0  # of the prediction that is this model's; the rest is its partner's
    partner: "Fit | None" = None

    def values(self, blocks: Callable[[RowEncoder], Iterator[tuple[slice, Floats]]], rows: int) -> Floats:
        out = np.empty((max(len(self.task.classes), 1), rows))
        for block, x in blocks(self.encoder):
            out[:, block] = self.encoder.averaged(
                lambda x: fitted_td.feasible(self.task, self.model.values(x)), x
            )
        if self.partner and self.share < 1:
            return self.share * out + (1 - self.share) * self.partner.values(blocks, rows)
        return out


def search_if_needed(study: Study) -> Search | None:
    """None if the options leave nothing to choose."""
    return None if study.options.settled else study.search()


def fit_chosen(study: Study, search: Search | None, *, remember: bool = False) -> Fit:
    """Fits what the search chose to all the rows."""
    if search is None:
        if study.options.model in ("auto", "linear"):
            return _linear(study, None, remember)
        return _regressed(study, None, None)
    linear, regressed, share = search.choice()
    if regressed is None:
        return _linear(study, linear, remember)
    # Even with no share in the predictions, the linear model is kept: `partial_fit` carries on from it.
    partner = _linear(study, linear, False) if linear else None
    return replace(_regressed(study, search, regressed), share=share, partner=partner)


def _lam(options: Options, best: Candidate | None) -> float:
    return best.lam if best else UNVALIDATED[0] if options.lam is None else options.lam


def _linear(study: Study, best: Candidate | None, remember: bool) -> Fit:
    options, task, census, lam = study.options, study.task, study.census, _lam(study.options, best)
    encoder = study.encoders[best.view] if best else study.encoder
    start = Linear(options.link(task), np.zeros((max(len(task.classes), 1), encoder.width)))
    if options.incremental:
        sequences = study.source.head(task, census.rows)
        return _incremental(Fit(task, encoder, start, lam, 0.0), sequences, options, repeat=not remember)
    blank = Fit(task, encoder, start, lam, UNVALIDATED[1] if options.penalty is None else options.penalty)
    if best:
        start = Linear(start.link, np.mean([model.weights for model in best.models], axis=0))
        penalty = best.penalty * census.rows if options.penalty is None else options.penalty
        blank = Fit(task, encoder, start, lam, penalty, best.trust)
    if options.penalty is None and len(census.outcomes) == 1:  # a few wins in a row are no certainty
        blank = replace(blank, model=Linear(start.link, 0 * start.weights, prior=1.0))
    kept = census.finished + census.unfinished * (encoder.width + len(task.wants()) * (options.lags + 1))
    return _solved(blank, study.source, remember or kept <= MOST_REMEMBERED, tick=study.tick)


def _regressed(study: Study, search: Search | None, best: Candidate | None) -> Fit:
    task, encoder, lam = study.task, study.encoders["trees"], _lam(study.options, best)
    if search is None or best is None:
        x, steps, rounds = encoder.matrix(study.sample), study.steps, 30
        recipe, start = fitted_td.recipe_for(task, study.options, steps), np.zeros_like(steps.rewards)
    else:
        x, steps, recipe = search.views["trees"], search.steps, best.recipe
        if len(study.sample) < study.census.rows:
            sequences = study.source.head(task, MOST_REGRESSED)
            x, steps = (
                encoder.matrix(sequences),
                replace(steps_of(sequences), anchor=steps.anchor),
            )
            recipe = recipe.on_more(len(sequences) / len(study.sample))
        start = np.mean([model.values(x) for model in best.models], axis=0)
        rounds = 1 if isinstance(study.options.model, str) else 10
    study.tick()
    return Fit(task, encoder, fitted_td.converged(recipe, task, x, steps, start, lam, rounds), lam)


def _solved(
    old: Fit,
    source: RowSource,
    remember: bool,
    inherited: tuple[Ints, Floats] | None = None,
    tick: Any = lambda: None,
) -> Fit:
    """Adds the source's rows to what `old` remembers."""
    memory = old.memory
    settled, endings, quiet = (memory.settled, memory.endings, memory.quiet) if memory else (0.0, 0.0, 0.0)
    latest: list[passes.Sums] = []

    def system_at(model: Linear) -> Floats:
        sums = source.total(old.task, passes.Summing(old.encoder, model, old.lam, remember, inherited))
        latest[:] = [sums]
        tick()
        excess = sums.quiet[1] / max(quiet + sums.quiet.sum(), 1)
        discounted = (1 - old.trust) * sums.open + excess * (endings + sums.endings)
        return np.asarray(settled + sums.whole - discounted)

    model = least_squares.fixed_point(old.model, system_at, old.penalty or 0.0)
    if not remember:
        return replace(old, model=model)
    sums = latest[0]
    tails = Tails.join(sums.tails).after(memory.tails if memory else None)
    tails = replace(tails, columns=old.encoder.anonymised(tails.columns))
    memory = Memory(tails, settled + sums.whole - sums.open, endings + sums.endings, quiet + sums.quiet[0])
    return replace(old, model=model, memory=memory)


def _incremental(old: Fit, sequences: Sequences, options: Options, *, repeat: bool) -> Fit:
    from tdkit.predictor.solvers.incremental import learn  # only this solver needs the engine

    steps, x = steps_of(sequences), old.encoder.matrix(sequences)
    weights = learn(old.model.weights, x, steps, old.task.gamma or 0.0, old.lam, options.alpha, repeat)
    tails = Tails.of(sequences, steps, np.zeros((0, int(steps.open.sum()))), old.encoder.lags)
    tails = replace(tails, columns=old.encoder.anonymised(tails.columns))
    memory = Memory(tails.after(old.memory.tails if old.memory else None), np.zeros(0), np.zeros(0), 0.0)
    return replace(old, model=Linear("identity", weights), memory=memory)


def update_fit(old: Fit, columns: Columns, options: Options) -> Fit:
    """Learns from new rows, with the preprocessing, λ and the penalty as they were."""
    memory = old.memory
    assert memory is not None
    sequences, resumed, traces = memory.tails.resume(old.task, columns)
    census, _ = passes.count(sequences)
    old = replace(old, encoder=old.encoder.covering(census))
    if not memory.settled.size:
        return _incremental(old, sequences, options, repeat=False)
    return _solved(old, Loaded(sequences), True, (resumed, traces))
