"""What the runs of a sweep have in common, and how a worker makes them."""

import copy
import dataclasses
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from tdkit.core import checks
from tdkit.core.arrays import Ints
from tdkit.core.compiler.state import get_state
from tdkit.core.origin import is_built_in
from tdkit.engine.agent import NO_LIMIT
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Spaces
from tdkit.experience.worlds import refuse_endless
from tdkit.experiments.results.labels import label
from tdkit.experiments.results.runs import Budget
from tdkit.experiments.results.scoring import RATE, SCORES, Block, Scoring
from tdkit.experiments.sweep.fingerprints import fingerprint
from tdkit.experiments.sweep.grid import Setting
from tdkit.experiments.sweep.repeater import Repeater, alone, repeatable
from tdkit.learners.learner import Learner
from tdkit.learners.method import Method
from tdkit.planning.solving import solve

_KEPT_BYTES, _KEPT_LEARNERS = 2**26, 2000  # of the learners that were made to check the settings


class Piece(NamedTuple):
    """Some runs to make."""

    number: int
    setting: Setting
    seeds: Ints


def _portable(spec: EnvSpec | None) -> EnvSpec | None:
    """Another process cannot import the user's script, so what is defined there is sent whole."""
    if spec and isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        maker: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=maker)
    return spec


def _register(spec: EnvSpec) -> None:
    """As the caller has it. A worker may not know the id, or may know it from an earlier sweep."""
    if isinstance(spec.entry_point, str):
        with suppress(ImportError):  # each run then says so
            import_module(spec.entry_point.partition(":")[0])  # first, as its package may register it too
    if fingerprint(gymnasium.registry.get(spec.id)) != fingerprint(spec):
        gymnasium.registry[spec.id] = spec


class Source:
    """An id, an environment or a function that makes one."""

    def __init__(self, env: Any) -> None:
        self.factory = env if callable(env) and not isinstance(env, gymnasium.Env) else None
        self.env = self.factory() if self.factory else env
        if isinstance(self.env, Spaces):
            raise ValueError("A sweep drives an environment, and td.Spaces is not one")
        self.twinned = self.problem.twin() is not None  # so that a worker need not make one to find out
        remade = self.factory or isinstance(env, str)
        self.spec = _portable(gymnasium.registry.get(self.problem.name)) if remade else None

    def __getstate__(self) -> dict[str, Any]:
        remade = self.factory and not self.twinned  # a factory is how one sends the unpicklable
        sent = {name: value for name, value in vars(self).items() if name != "problem"}
        return sent | {"env": None if remade else self.env}

    def __setstate__(self, given: dict[str, Any]) -> None:
        vars(self).update(given)
        if self.spec:
            _register(self.spec)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.factory() if self.env is None and self.factory else self.env)

    def shared(self, options: dict[str, Any]) -> Any:
        """For a learner that will not step it. Only an id lets `max_episode_steps` lengthen episodes."""
        return self.env if isinstance(self.env, str) and options.get("max_episode_steps") else self.problem

    def fresh(self) -> Any:
        """One that no other run has touched: a wrapper's running statistics would tie runs together."""
        if self.factory or isinstance(self.env, str):
            return self.factory() if self.factory else self.env
        try:
            return copy.deepcopy(self.env)
        except Exception as error:
            raise ValueError(
                f"Each run needs its own environment, and {self.problem.name} cannot be copied ({error}). "
                "Pass a function that makes it."
            ) from None


class Task:
    def __init__(self, env: Any, budget: Budget, score: str | None, truth: Any, points: int) -> None:
        self.source, self.truth = Source(env), None if truth is False else getattr(truth, "v", truth)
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
        if not compiled and not self.source.factory:
            self.source.fresh()
        return compiled

    def compile(self) -> None:
        """In the main thread, where Ctrl-C can reach it."""
        for repeater in {(r.agent._layout, r.world._layout): r for r in self._ready.values()}.values():
            repeater.compile()

    def _settle_ending(self, settings: list[Setting]) -> None:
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
            self.scoring = self.scoring._replace(measure=RATE if self.truth is None else "error")

    def _check(self, learner: Method) -> None:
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
        done, endless, thread = 0, bool(self.budget.stretch), threading.get_ident()
        while done < len(seeds):
            try:
                repeater = self._reused(thread, number, setting)
                for runs in repeater.runs(seeds[done:]) if repeater else [self._alone(setting, seeds[done])]:
                    theirs = seeds[done : done + len(runs.ends)]
                    yield self.scoring.block(number, theirs, runs, endless) if len(theirs) else None
                    done += len(theirs)
            except Exception as error:
                self._latest.pop(thread, None)
                yield self.scoring.failure(number, seeds[done], error)
                done += 1

    def _reused(self, thread: int, number: int, setting: Setting) -> Repeater | None:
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
        return Repeater(learner, self.budget, self._truth(learner))

    def _alone(self, setting: Setting, seed: np.int64) -> Any:
        # A problem that is made from an id gets a new environment, if it comes to need one.
        by_id = isinstance(self.source.env, str) and self.source.twinned
        env = self.source.shared(setting.options) if by_id else self.source.fresh()
        learner = self._learner(setting._replace(options=copy.deepcopy(setting.options)), int(seed), env)
        try:
            return alone(learner, self.budget, self._truth(learner))
        finally:
            if not by_id:
                learner.problem.env.close()

    @staticmethod
    def _learner(setting: Setting, seed: int, env: Any) -> Method:
        return setting.cls(env, seed=seed, **setting.options)

    def _truth(self, learner: Method) -> Any:
        if self.truth is not True:
            return self.truth
        question: dict[str, Any] = {"gamma": learner.gamma, "policy": learner.options.get("policy")}
        key = fingerprint([question, learner.problem.masked])
        if key not in self._solved:
            self._solved[key] = solve(learner.problem, **question).v
        return self._solved[key]
