"""What the runs of a sweep have in common, and how a worker makes them."""

import copy
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Ints
from tdkit.core.compiler.state import get_state
from tdkit.core.fingerprints import UnseenError, fingerprint, of_everything
from tdkit.core.origin import is_built_in
from tdkit.engine.agent import NO_LIMIT
from tdkit.experience.worlds import refuse_endless
from tdkit.experiments.results.labels import label
from tdkit.experiments.results.runs import Budget
from tdkit.experiments.results.scoring import ENDLESS, SCORES, Block, Scoring
from tdkit.experiments.sweep.grid import Setting
from tdkit.experiments.sweep.repeater import Repeater, alone, repeatable
from tdkit.experiments.sweep.source import EnvSource
from tdkit.learners.learner import Learner
from tdkit.learners.method import Method
from tdkit.planning.solving import solve

_KEPT_BYTES, _KEPT_LEARNERS = 2**26, 2000  # of the learners that were made to check the settings


class Piece(NamedTuple):
    """Some runs to make: a setting, its number in the sweep, and seeds."""

    number: int
    setting: Setting
    seeds: Ints


class Runner:
    """A sweep's environment, length and scoring, which make runs for any setting. It is sent to workers."""

    def __init__(self, env: Any, budget: Budget, score: str | None, truth: Any, points: int) -> None:
        self.source = EnvSource(env)
        self.truth = None if truth is False else getattr(truth, "v", truth)
        measured = self.truth is not None
        score = checks.choice("score", score or ("error" if measured else "return"), SCORES)
        if measured != (score == "error"):
            raise ValueError("truth= and score='error' go together. truth=True computes the exact values.")
        self.budget, self.scoring = budget, Scoring.of(score, budget, points)
        self.forget()

    def forget(self) -> None:
        """Drop the learners that are kept for reuse."""
        self._ready: dict[int, Repeater] = {}
        self._latest: dict[int, tuple[int, Repeater | None]] = {}  # by thread
        self._solved: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, given: dict[str, Any]) -> None:
        vars(self).update(given)
        self.forget()

    # -- Before any run

    def check(self, settings: list[Setting]) -> bool:
        """Make each setting's learner once, so that a mistake shows now. Do all of them run compiled?"""
        self.forget()
        self._settle_ending(settings)
        compiled, room = True, _KEPT_BYTES
        for number, setting in enumerate(settings):
            try:
                learner = self._learner(setting, 0, self.source.shared(setting.options))
                self._check(learner)
                repeater = self._repeater(setting, learner) if self.source.twinned else None
            except (ValueError, TypeError) as error:
                error.args = (f"{label(setting.row)}: {error}",)
                raise
            compiled &= repeater is not None
            if repeater and room > 0 and number < _KEPT_LEARNERS:
                room -= sum(getattr(value, "nbytes", 0) for value in get_state(repeater.agent).values())
                self._ready[number] = repeater
        if not compiled:
            self.source.prepare_copies()
        return compiled

    def compile(self) -> None:
        """Compile the loops now, in the main thread, where Ctrl-C can reach the compiler."""
        kinds = {(each.agent._layout, each.world._layout): each for each in self._ready.values()}
        for repeater in kinds.values():
            repeater.compile()

    def _settle_ending(self, settings: list[Setting]) -> None:
        """If the task is known never to end, score stretches of steps in place of episodes."""
        problem, model = self.source.problem, self.source.problem.known_model()
        if model is None or model.episodic or problem.limit:
            return
        unlimited = [setting for setting in settings if not setting.options.get("max_episode_steps")]
        if unlimited and (self.budget.episodes or self.scoring.measure == "length"):
            refuse_endless(problem, NO_LIMIT)
        if unlimited:
            unbroken = all(getattr(each.cls, "default_limit", 0) == NO_LIMIT for each in settings)
            if len(unlimited) < len(settings) or not unbroken:
                raise ValueError(f"{problem.name} never ends, and this sweep needs max_episode_steps")
            self.budget = self.budget._replace(stretch=self.scoring.width)
            measure = self.scoring.measure
            self.scoring = self.scoring._replace(measure=ENDLESS.get(measure, measure))

    def _check(self, learner: Method) -> None:
        if self.scoring.greedy and not learner.controls:
            raise ValueError("it learns no policy, so score='greedy' does not suit it. Try truth=True.")
        if isinstance(learner, Learner) and learner.options.get("exploring_starts"):
            _ = learner.feeder.world  # it refuses an environment whose state cannot be set
        if self.truth is not None:
            if not isinstance(learner, Learner):
                raise ValueError("it keeps no table of values to compare with truth=")
            if not repeatable(learner, True):
                learner.against(self._truth(learner))

    # -- The runs

    def work(
        self, pieces: list[Piece], seconds: float, stop: threading.Event | None = None
    ) -> Iterator[Block]:
        """The runs in order, for about `seconds` at most: the caller hands out the rest again."""
        due = time.monotonic() + seconds
        for piece in pieces:
            for block in self._blocks(*piece):
                if block:
                    yield block
                if (block and time.monotonic() > due) or (stop and stop.is_set()):
                    return

    def _blocks(self, number: int, setting: Setting, seeds: Ints) -> Iterator[Block | None]:
        """The runs of one setting as they finish. None, between them, gives the caller a chance to stop."""
        done, endless, thread = 0, bool(self.budget.stretch), threading.get_ident()
        while done < len(seeds):
            try:
                repeater = self._reused(thread, number, setting)
                finished = repeater.runs(seeds[done:]) if repeater else [self._alone(setting, seeds[done])]
                for runs in finished:
                    theirs = seeds[done : done + len(runs.ends)]
                    yield self.scoring.block(number, theirs, runs, endless) if len(theirs) else None
                    done += len(theirs)
            except Exception as error:
                self._latest.pop(thread, None)
                yield self.scoring.failure(number, seeds[done], error)
                done += 1

    def _reused(self, thread: int, number: int, setting: Setting) -> Repeater | None:
        """This thread's repeater for a setting, or None if each run needs a new learner."""
        if self._latest.get(thread, (None,))[0] != number:
            repeater = self._ready.pop(number, None)
            if repeater is None and self.source.twinned:
                learner = self._learner(setting, 0, self.source.shared(setting.options))
                repeater = self._repeater(setting, learner)
            self._latest[thread] = number, repeater
        return self._latest[thread][1]

    def _repeater(self, setting: Setting, learner: Method) -> Repeater | None:
        if not repeatable(learner, self.truth is not None):
            return None
        assert isinstance(learner, Learner)
        if not is_built_in(setting.cls):  # a user's may draw its parts from the seed
            other: Any = self._learner(setting, 1, learner.problem)
            for stream in ("choices", "chance"):
                getattr(other.feeder.agent, stream).state = getattr(learner.feeder.agent, stream).state
            if fingerprint(other.feeder.agent) != fingerprint(learner.feeder.agent):
                return None
        return Repeater(learner, self.budget, self._truth(learner), self.scoring.greedy)

    def _alone(self, setting: Setting, seed: np.int64) -> Any:
        """One run, with a learner and an environment of its own."""
        own = setting._replace(options=copy.deepcopy(setting.options))  # a torch module is trained in place
        with self.source.fresh(setting.options) as env:
            learner = self._learner(own, int(seed), env)
            with learner.problem:
                return alone(learner, self.budget, self._truth(learner), self.scoring.greedy)

    @staticmethod
    def _learner(setting: Setting, seed: int, env: Any) -> Method:
        return setting.cls(env, seed=seed, **setting.options)

    def _truth(self, learner: Method) -> Any:
        if self.truth is not True:
            return self.truth
        question: dict[str, Any] = {"gamma": learner.gamma, "policy": learner.options.get("policy")}
        try:
            key = of_everything([question, learner.problem.masked])
        except UnseenError:
            return solve(learner.problem, **question).v
        if key not in self._solved:
            self._solved[key] = solve(learner.problem, **question).v
        return self._solved[key]
