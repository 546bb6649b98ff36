"""Streams from Gymnasium's vector environments, in any autoreset mode."""

import copy
import pickle
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers import TimeLimit

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools
from tdkit.envs.known import time_limit
from tdkit.envs.making import make
from tdkit.envs.masks import missing_mask, read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Spaces, codec
from tdkit.experience.worlds import GymWorld
from tdkit.features.base import Reader
from tdkit.methods.ppo.streams import Board, Streams
from tdkit.neural.inputs import Inputs

_USERS: Any = GymWorld._users  # who last reset each environment: several learners may share one


def one_of_them(vector: VectorEnv[Any, Any, Any]) -> Any:
    """A single environment that is the same problem, or only the spaces if we cannot be sure of one."""
    if type(vector) is SyncVectorEnv:
        return vector.envs[0]
    if type(vector) is AsyncVectorEnv:
        return vector.env_fns[0]()
    if type(vector).__module__.startswith("gymnasium.envs.") and vector.spec is not None:
        options = vector.spec.kwargs.items()
        return make(
            vector.spec.id, **{k: v for k, v in options if k not in ("num_envs", "vectorization_mode")}
        )
    return Spaces(vector.single_observation_space, vector.single_action_space)


def made_from_id(problem: Problem) -> bool:
    return Problem(problem).env is not problem.env


def vectorised(problem: Problem, count: int) -> VectorEnv[Any, Any, Any]:
    """The problem's own environment, and copies of it."""
    if problem.env is None:
        raise ValueError("There is no environment to drive, only its spaces. Pass one, or env= to td.load.")
    try:
        another = (lambda: Problem(problem).env) if count > 1 and made_from_id(problem) else None
        envs = [
            problem.env,
            *(another() if another else copy.deepcopy(problem.env) for _ in range(count - 1)),
        ]
    except (TypeError, pickle.PicklingError, NotImplementedError, RuntimeError) as error:
        raise ValueError(
            f"num_envs={count} needs copies of {problem.name}, which cannot be copied ({error}). "
            "Pass its id or a vector environment, or use num_envs=1."
        ) from None
    makers = [partial(_limited, env, problem.limit) for env in envs]
    return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)


def _limited(env: Any, limit: int | None) -> Any:
    return env if limit is None or limit == time_limit(env) else TimeLimit(env, limit)


class VectorStreams(Streams):
    def __init__(
        self, vector: VectorEnv[Any, Any, Any], problem: Problem, reader: Reader, inputs: Inputs
    ) -> None:
        self.vector, self.reader, self.board = vector, reader, Board.blank(inputs, problem, vector.num_envs)
        self.actions: Any = codec(problem.action_space)
        # Before Gymnasium 1.4, the metadata could be another vector environment's.
        declared = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", declared))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for key in self._keys():
            _USERS.setdefault(key, self)

    def _keys(self) -> list[int]:
        inner = self.vector.unwrapped
        return [id(env.unwrapped) for env in (inner, *getattr(inner, "envs", ()))]

    def undisturbed(self) -> bool:
        return all(_USERS.get(key) is self for key in self._keys())

    def reset(self, seed: int) -> None:
        board, everywhere = self.board, np.ones(self.vector.num_envs, bool)
        _USERS.update(dict.fromkeys(self._keys(), self))
        observations, info = self.vector.reset(seed=seed)
        board.terminated[:], board.truncated[:], board.real[:] = False, False, False
        self._stand(self._features(observations, ~everywhere), info, everywhere)

    def step(self, actions: Array) -> None:
        board, space = self.board, self.vector.single_action_space
        resetting = (board.terminated | board.truncated) & (self.mode is AutoresetMode.NEXT_STEP)
        if not getattr(self.actions, "plain", False):
            decoded = [self.actions.decode(int(action) if action.ndim == 0 else action) for action in actions]
            blank: Any = create_empty_array(space, len(decoded))
            actions = concatenate(space, decoded, blank)  # type: ignore[assignment]
        observations, rewards, terminated, truncated, info = self.vector.step(actions)
        rewards = checks.shaped("rewards", checks.finite("rewards", rewards), resetting.shape)
        terminated = checks.shaped(
            "terminated", checks.flags("terminated", terminated), resetting.shape
        ).copy()
        truncated = checks.shaped("truncated", checks.flags("truncated", truncated), resetting.shape)
        board.tally_all(rewards, terminated, truncated)
        board.real[:], ended = ~resetting, terminated | truncated
        if self.mode is AutoresetMode.SAME_STEP:
            board.reached[:] = features = self._features(observations, np.zeros_like(ended))
            for row in np.flatnonzero(ended & ~terminated):
                board.reached[row] = self._features([info["final_obs"][row]], np.zeros(1, bool))[0]
            return self._stand(features, info, np.ones_like(ended))
        board.reached[:] = features = self._features(observations, terminated)
        self._stand(features, info, ~ended)
        if self.mode is AutoresetMode.DISABLED and ended.any():
            observations, info = self.vector.reset(options={"reset_mask": ended.copy()})
            self._stand(self._features(observations, ~ended), info, ended)
        return None

    def _features(self, observations: Any, unused: Bools) -> Array:
        if not isinstance(observations, np.ndarray | list):
            observations = list(iterate(self.vector.observation_space, observations))
        read = self.reader.encode_many(observations, "observations", unused)
        if unused.any():  # what follows an end may be anything
            read = read.copy()
            read[unused] = 0
        return self.board.inputs.kept(read)

    def _stand(self, features: Array, info: dict[str, Any], rows: Bools) -> None:
        board = self.board
        board.present[rows] = features[rows]
        for row in np.flatnonzero(rows) if board.masks.size else ():
            if "action_mask" not in info or not info.get("_action_mask", rows)[row]:
                raise missing_mask("info['action_mask'] with every observation")
            board.masks[row] = read_mask(info["action_mask"][row], board.masks.shape[1])
