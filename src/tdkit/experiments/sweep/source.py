"""Where each run of a sweep gets its environment, in this process or another."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from tdkit.envs.copies import copy_of
from tdkit.envs.instances.packing import Packed, can_pack, close_copy, pack
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Spaces


class EnvSource:
    """An id, an environment or a function that makes one."""

    def __init__(self, env: Any) -> None:
        if isinstance(env, Spaces):
            raise ValueError("A sweep drives an environment, and td.Spaces is not one")
        self._given = env
        problem = self.problem
        self.twinned = problem.twin() is not None  # so that a worker need not make one to find out
        self._remakeable = problem.remakeable
        self._spec = _portable(gymnasium.registry.get(problem.name)) if problem.remakeable else None
        self._packed: Packed | None = None

    @cached_property
    def problem(self) -> Problem:
        """The one that is examined and solved, and whose twin runs. Its environment is never stepped."""
        return Problem(self._given)

    def __getstate__(self) -> dict[str, Any]:
        sent = dict(vars(self))
        # A twin's tables are sent, since a second environment might be drawn at random.
        if not (self.twinned and can_pack(self.problem.examined.given)):
            sent.pop("problem", None)
        if self._packed:
            sent["_given"] = None
        return sent

    def __setstate__(self, sent: dict[str, Any]) -> None:
        vars(self).update(sent)
        if self._spec:
            _register(self._spec)

    def shared(self, options: dict[str, Any]) -> Problem:
        """For a learner that will not step it. Only an id lets `max_episode_steps` lengthen episodes."""
        if self.problem.examined.pristine and options.get("max_episode_steps"):
            return copy_of(self.problem, options["max_episode_steps"]) or self.problem
        return self.problem

    def prepare_copies(self) -> None:
        """Call before `fresh`. Refuses an environment of which the runs cannot each have their own."""
        if self._remakeable or self._packed:
            return
        try:
            self._packed = pack(self.problem.env)
        except ValueError as error:
            raise ValueError(
                f"Each run needs its own environment, and {self.problem.name} cannot be copied ({error}). "
                "Pass a function that makes it."
            ) from None

    @contextmanager
    def fresh(self, options: dict[str, Any]) -> Iterator[Any]:
        """One that no other run has touched: a wrapper's running statistics would tie runs together."""
        if self._packed:
            env = self._packed.unpack()
            try:
                yield env
            finally:
                close_copy(env)
        elif self.twinned and self.problem.examined.pristine:  # the learner copies it if it needs to
            yield self.shared(options)
        else:
            with Problem(self._given, max_episode_steps=options.get("max_episode_steps")) as problem:
                yield problem


def _portable(spec: EnvSpec | None) -> EnvSpec | None:
    """Another process cannot import the user's script, so what is defined there is sent whole."""
    if spec and isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        maker: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=maker)
    return spec


def _register(spec: EnvSpec) -> None:
    """Register an id as the caller has it. A worker may not know it, or may know it from an earlier sweep."""
    if isinstance(spec.entry_point, str):
        with suppress(ImportError):  # each run then says so
            import_module(spec.entry_point.partition(":")[0])  # first, as its package may register it too
    gymnasium.registry[spec.id] = spec
