"""The stages of `fit`, and which model answers.

The curves answer if time is in the question (`horizon`, `until`, `stop`, `period`), or if much of a sum or of
a time to an event is unfinished. Otherwise a search picks a model of the whole future's value. A linear model
or a regressor that was asked for by name stays what it is, but the curves value its open ends.
"""

from dataclasses import dataclass, replace

import numpy as np

from tdkit.predictor.curves.backtest import longest_checkable
from tdkit.predictor.curves.learning import Learned, learn_curves
from tdkit.predictor.curves.outlook import Outlook, outlook_of, rough_share
from tdkit.predictor.data import censoring
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.fitting.fit import Fit, fit_chosen, fit_linear, with_recent_rows
from tdkit.predictor.fitting.search import CENSORED, Search
from tdkit.predictor.fitting.study import SAMPLE, Study
from tdkit.predictor.queries import Query, values_of
from tdkit.predictor.targets import Outcome

MUCH = 1 / 3
"""With more than this extrapolated, `fit` warns or, with no horizon and no discount, refuses."""
LATEST_ROWS = 20_000
"""Of a single long stream, that its mean error is measured on."""


@dataclass(frozen=True)
class Fitted:
    """A fit, and the work that `compare` can use again."""

    fit: Fit
    search: Search | None = None


def fit_study(study: Study, *, refusing: bool = True, nightly: bool = False) -> Fitted:
    """With `refusing`, an answer that is mostly a guess is an error. `nightly` is for `partial_fit`."""
    task, options = study.task, study.options
    plain = options.settled or options.incremental
    _refuse_a_single_outcome(study)
    if not task.timed_by and (plain or not study.is_censored):
        search = None if options.settled else study.search()
        fit = fit_chosen(study, search, None, remember=nightly)
        return Fitted(_finished(study, fit, _plain_outlook(study, fit)), search)

    is_outcome = isinstance(task.target, Outcome)
    curves_answer = bool(task.timed_by) or (options.model in ("auto", "trees") and not is_outcome)
    helping = replace(options, model="auto", lam=None, penalty=None)
    learned = learn_curves(study.timeline, options if curves_answer else helping, study.tick)
    outlook = outlook_of(learned, study.timeline, study.census.unfinished or study.census.rows)
    if refusing:
        _refuse_a_guess(study, outlook)
    if curves_answer:
        return Fitted(_finished(study, _from_curves(study, learned), outlook))

    if is_outcome:  # an outcome is bounded, and when it comes does not matter, so plain TD serves it best
        completion, search = None, study.search()
    else:  # plain TD cannot value states that nothing was seen to leave, or count the last period's survivors
        needed = outlook.extrapolated > CENSORED or (learned.curves.open_ends_lasted and not nightly)
        completion = learned.curves if needed else None
        open_ends = study.encoder.matrix(study.sample)[:, study.steps.open]
        search = study.search(learned.curves.open_end_values(open_ends), complete=needed)
    fit = fit_chosen(study, search, completion, remember=nightly)
    return Fitted(_finished(study, fit, _plain_outlook(study, fit, outlook)), search)


def _from_curves(study: Study, learned: Learned) -> Fit:
    fit = Fit(study.task, study.encoder, learned.curves, learned.lam, study.options.penalty)
    if study.task.timed_by or study.options.model != "auto":
        return fit
    partner = fit_linear(study, None, learned.curves)
    return replace(fit, partner=replace(partner, completion=None))  # `for_updates` puts it back


def _finished(study: Study, fit: Fit, outlook: Outlook) -> Fit:
    return replace(with_recent_rows(fit, study.source), outlook=outlook)


def _plain_outlook(study: Study, fit: Fit, of_curves: Outlook | None = None) -> Outlook:
    """For a model without curves. Its margin is that of its mean error, or as wide as the curves'."""
    sample, steps, task = study.sample, study.steps, study.task
    if len(sample) > 2 * SAMPLE and len(sample.starts) == 1:  # one long stream, whose end is what matters
        sample = sample.take(np.arange(len(sample) - LATEST_ROWS, len(sample)))
        sample.first[0] = True
        steps = steps_of(sample)
    values = values_of(fit, Query.in_order(sample))
    averaged = values[:, steps.open if steps.open.any() else steps.known]
    population = study.census.unfinished or study.census.rows
    if of_curves:
        own = Outlook.of(task, averaged, 0.0, 0.0, population)
        low, high = min(own.low, of_curves.low), max(own.high, of_curves.high)
        return replace(own, low=low, high=high, extrapolated=of_curves.extrapolated)
    errors = (steps.returns(values, 1.0) - values)[averaged.mean(axis=1).argmax()]
    _, error = censoring.mean_and_error(errors, steps.known.astype(float), censoring.Folds.of(sample).unit)
    margin = 2 * error / max(1 - steps.unseen.mean(), censoring.NEGLIGIBLE)
    extrapolated = rough_share(study.timeline) if steps.open.any() else 0.0
    return Outlook.of(task, averaged, margin, extrapolated, population)


def _refuse_a_single_outcome(study: Study) -> None:
    task, census = study.task, study.census
    if study.has_one_outcome and not task.has_horizon:
        (only,) = census.outcomes
        raise ValueError(
            f"Every finished sequence has {task.column!r} = {only if task.classes else int(only)!r}, so in "
            f"the whole future every open one would too. {_advice(study)}"
        )


def _refuse_a_guess(study: Study, outlook: Outlook) -> None:
    task = study.task
    if not task.has_horizon and not task.discounted and outlook.extrapolated > MUCH:
        raise ValueError(
            f"The table cannot settle {task.describe()}: {outlook.extrapolated:.0%} of the answer lies "
            f"beyond anything that was watched. {_advice(study)}"
        )


def _advice(study: Study) -> str:
    longest = study.length(longest_checkable(study.timeline))
    return (
        f"Give a horizon (--horizon): the longest that can be checked is {longest}. Or "
        "pass horizon=math.inf (--horizon inf) to extrapolate"
    )
