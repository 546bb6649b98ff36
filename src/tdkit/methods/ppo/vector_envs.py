"""Streams from a user's Gymnasium vector environment, in any autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools
from tdkit.envs.making import make
from tdkit.envs.spaces import Spaces
from tdkit.methods.ppo.board import Board
from tdkit.methods.ppo.model import PPOModel
from tdkit.methods.ppo.python_envs import PythonStreams


def one_of_them(vector: VectorEnv[Any, Any, Any]) -> Any:
    """What `Problem` takes for one of them, or only the spaces if we cannot be sure of one."""
    if type(vector) is SyncVectorEnv:
        return vector.envs[0]
    if type(vector) is AsyncVectorEnv:
        return vector.env_fns[0]
    if type(vector).__module__.startswith("gymnasium.envs.") and vector.spec is not None:
        options = vector.spec.kwargs.items()
        return make(
            vector.spec.id, **{k: v for k, v in options if k not in ("num_envs", "vectorization_mode")}
        )
    return Spaces(vector.single_observation_space, vector.single_action_space)


def _row_of(column: Any, row: int) -> Any:
    """Gymnasium gathers a dict in `info` key by key, and adds a key that starts with _ for each."""
    if isinstance(column, Mapping):
        return {key: _row_of(column[key], row) for key in column if f"_{key}" in column}
    return column[row]


class VectorStreams(PythonStreams):
    def __init__(self, vector: VectorEnv[Any, Any, Any], board: Board, model: PPOModel) -> None:
        super().__init__(board, model)
        self.vector = vector
        # Before Gymnasium 1.4, the metadata could be another vector environment's.
        declared = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", declared))

    def environments(self) -> list[Any]:
        return [self.vector, *getattr(self.vector.unwrapped, "envs", ())]

    def reset(self, seed: int) -> None:
        everywhere = np.ones(self.vector.num_envs, bool)
        self.claim()
        observations, info = self.vector.reset(seed=seed)
        self._stand(self._features(observations, ~everywhere), info, everywhere)

    def step(self, actions: Array) -> bool:
        board, space, shape = self.board, self.vector.single_action_space, (len(actions),)
        resetting = (board.terminated | board.truncated) & (self.mode is AutoresetMode.NEXT_STEP)
        batch: Any = self.actions.decode(actions)
        batch = concatenate(space, batch, create_empty_array(space, len(batch)))  # type: ignore[arg-type]
        observations, rewards, terminated, truncated, info = self.vector.step(batch)
        rewards = checks.shaped("rewards", checks.finite("rewards", rewards).reshape(-1), shape)
        terminated = checks.shaped("terminated", checks.flags("terminated", terminated), shape).copy()
        truncated = checks.shaped("truncated", checks.flags("truncated", truncated), shape)
        board.tally_all(rewards, terminated, truncated)
        board.real[:], ended = ~resetting, terminated | truncated
        if self.mode is AutoresetMode.SAME_STEP:
            board.reached[:] = features = self._features(observations, np.zeros_like(ended))
            for row in np.flatnonzero(ended & ~terminated):
                board.reached[row] = self._features([info["final_obs"][row]], np.zeros(1, bool))[0]
            self._stand(features, info, np.ones_like(ended))
            return True
        board.reached[:] = features = self._features(observations, terminated)
        self._stand(features, info, ~ended)
        if self.mode is AutoresetMode.DISABLED and ended.any():
            observations, info = self.vector.reset(options={"reset_mask": ended.copy()})
            self._stand(self._features(observations, ~ended), info, ended)
        return True

    def _features(self, observations: Any, unused: Bools) -> Array:
        if not isinstance(observations, np.ndarray | list):
            observations = list(iterate(self.vector.observation_space, observations))
        read = self.reader.encode_many(observations, "observations", unused)
        if unused.any():  # what follows an end may be anything
            read = read.copy()
            read[unused] = 0
        return self.board.inputs.kept(read)

    def _stand(self, features: Array, info: dict[str, Any], rows: Bools) -> None:
        self.board.present[rows] = features[rows]
        if self.board.masks.size:
            for row in np.flatnonzero(rows).tolist():
                given = "action_mask" in info and info.get("_action_mask", rows)[row]
                self.show_mask(row, _row_of(info["action_mask"], row) if given else None)
