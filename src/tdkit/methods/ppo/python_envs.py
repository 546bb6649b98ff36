"""Streams from environments that run as Python, each through its own `reset` and `step`."""

import math
from functools import cached_property
from typing import Any

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.envs import stepping
from tdkit.envs.copies import copy_of
from tdkit.envs.masks import missing_mask
from tdkit.envs.problem import Problem
from tdkit.experience.stepper import checked_reward
from tdkit.experience.worlds import GymWorld
from tdkit.methods.ppo.board import Board, Streams
from tdkit.methods.ppo.model import PPOModel

_USERS: Any = GymWorld._users  # who last reset each environment: several learners may share one


class PythonStreams(Streams):
    """Base of streams whose environments something else may also use."""

    def __init__(self, board: Board, model: PPOModel) -> None:
        self.board, self.reader = board, model.observer.reader
        self.actions = model.actions

    def environments(self) -> list[Any]:
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for env in self.environments():
            _USERS.setdefault(id(env.unwrapped), self)

    def undisturbed(self) -> bool:
        return all(_USERS.get(id(env.unwrapped)) is self for env in self.environments())

    def claim(self) -> None:
        """Call this on resetting them."""
        self.board.clear()
        _USERS.update({id(env.unwrapped): self for env in self.environments()})

    def show_mask(self, row: int, mask: Any) -> None:
        if mask is None:
            raise missing_mask("info['action_mask'] with every observation")
        self.board.masks[row] = self.actions.discrete("mask").read_mask(mask)


class EnvStreams(PythonStreams):
    """The problem's own environment, and copies of it.

    Gymnasium's vector environments would merge their `info`, which fails on much that is valid in it.
    """

    def __init__(self, problem: Problem, board: Board, model: PPOModel) -> None:
        if problem.env is None:
            raise ValueError(
                "There is no environment to drive, only its spaces. Pass one, or env= to td.load."
            )
        super().__init__(board, model)
        self.problems, self.masked = [problem], problem.masked
        while len(self.problems) < len(board.real):
            another = copy_of(problem)
            if another is None:
                self.close()
                raise ValueError(
                    f"num_envs={len(board.real)} needs copies of {problem.name}, which cannot be copied. "
                    "Pass its id, a function that makes it or a vector environment, or use num_envs=1."
                )
            self.problems.append(another)
        self.envs, self.blank = [each.env for each in self.problems], self.reader.blank()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_arrive"}  # it holds an address

    @cached_property
    def _arrive(self) -> Any:
        return Board.arrive.bind(self.board, like=(0, self.blank, 0.0, False, False))

    def environments(self) -> list[Any]:
        return self.envs

    def reset(self, seed: int) -> None:
        self.claim()
        for row in range(len(self.envs)):
            self._restart(row, seed + row)

    def _restart(self, row: int, seed: int | None) -> None:
        observation, info = stepping.reset(self.envs[row], seed)
        self.board.stand(row, self.reader.encode(observation))
        if self.masked:
            self.show_mask(row, info.get("action_mask"))

    def step(self, actions: Array) -> bool:
        decoded = self.actions.decode(actions)
        for row, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = stepping.step(env, decoded[row])
            if type(reward) is not float or not math.isfinite(reward):
                reward = checked_reward(reward)
            if type(terminated) is not bool or type(truncated) is not bool:
                terminated, truncated = (
                    checks.flag("terminated", terminated),
                    checks.flag("truncated", truncated),
                )
            # What follows the end is never used, so it may be anything.
            read = self.blank if terminated else self.reader.encode(observation)
            if self._arrive(row, read, reward, terminated, truncated):
                self._restart(row, None)
            elif self.masked:
                self.show_mask(row, info.get("action_mask"))
        return True

    def close(self) -> None:
        for problem in self.problems[1:]:
            problem.close()
