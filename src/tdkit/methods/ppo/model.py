"""All that PPO learns, and the update that learns it."""

import copy
import math
from typing import Any

import numpy as np
import torch

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.errors import DivergenceError
from tdkit.envs.masks import read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Vector
from tdkit.methods.ppo.actors import Networks, outputs_of
from tdkit.methods.ppo.rollout import Rollout
from tdkit.neural import inputs
from tdkit.neural.modules import Wrapped, steady
from tdkit.returns import gae

_TRACKING = 0.05  # the least weight of a rollout in the statistics of the targets, which move as it learns


class Model:
    """A value is `centre` + `spread` × the critic's output. Rows are features, from `Inputs.kept`."""

    def __init__(self, problem: Problem, actions: Finite | Vector, options: dict[str, Any]) -> None:
        self.reader, encoder = inputs.encoding(options["features"], problem)
        self.inputs, self.threads = inputs.inputs_for(encoder), options["threads"]
        shape = inputs.input_shape(options["features"], problem, encoder)
        with steady(self.threads):
            self.networks = Networks(options["network"], shape, actions, options["seed"], options["device"])
        self.policy = self.networks.policy
        self.centre, self.spread, self.updates = options["initial_value"], 1.0, 0

    def read(self, observation: Any) -> Array:
        return self.inputs.kept(np.array([self.reader.encode(observation)]))

    def choose(self, rows: Array, masks: Bools, noise: Floats | None = None) -> Array:
        outputs = outputs_of(self.networks.actor, self.inputs.table(rows))
        if not math.isfinite(outputs.sum()):
            raise DivergenceError(
                "The actor's outputs are not finite. Check network, or try a smaller alpha."
            )
        return self.policy.choose(outputs, masks, noise)

    def outputs(self, network: Wrapped, rows: Array) -> Floats:
        """In pieces of a fixed size, which bound the memory and keep the rounding the same."""
        size = max(1, 2**20 // self.inputs.encoder.size)
        with steady(self.threads):
            pieces = [
                outputs_of(network, self.inputs.table(rows[i : i + size])) for i in range(0, len(rows), size)
            ]
        return np.concatenate(pieces) if pieces else np.zeros((0, network.outputs))

    def values(self, rows: Array) -> Floats:
        return np.asarray(self.centre + self.spread * self.outputs(self.networks.critic, rows)[:, 0])

    def chances(self, rows: Array, allowed: Bools | bool, explore: bool) -> Floats:
        scores = np.where(allowed, self.outputs(self.networks.actor, rows), -np.inf)
        if not explore:
            return np.asarray(np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None], float)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def probabilities(self, observation: Any, mask: Any = None, explore: bool = True) -> Floats:
        allowed = True if mask is None else read_mask(mask, self.policy.size)
        return np.asarray(self.chances(self.read(observation), allowed, explore)[0])

    def advantages(self, rollout: Rollout, gamma: float, lam: float) -> tuple[Floats, Floats]:
        """And the values. A step that only reset its environment follows an end, so it reaches no other."""
        values, next_values = (
            self.values(rows.reshape(rollout.real.size, -1)).reshape(rollout.real.shape)
            for rows in (rollout.present, rollout.reached)
        )
        ends = {"terminated": rollout.terminated, "truncated": rollout.truncated | rollout.cut[:, None]}
        advantages = gae(
            rewards=rollout.rewards, values=values, next_values=next_values, **ends, gamma=gamma, lam=lam
        )
        return advantages[rollout.real], values[rollout.real]

    def improve(
        self, rollout: Rollout, random: np.random.Generator, alpha: float, options: dict[str, Any]
    ) -> None:
        """Several epochs on the clipped objective (Schulman et al. 2017)."""
        networks, real, clip = self.networks, rollout.real, options["clip"]
        actor, critic, rows = networks.actor, networks.critic, rollout.present[real]
        advantages, values = self.advantages(rollout, options["gamma"], options["lam"])
        targets, behaviour = values + advantages, actor.tensor(self.outputs(actor, rows))
        if options["normalize"]:
            self.inputs.notice_all(rows)
            self._rescale(targets)
        goals = actor.tensor((targets - self.centre) / self.spread)
        advantages = actor.tensor((advantages - advantages.mean()) / (advantages.std() or 1.0))  # type: ignore[assignment]
        masks, actions = (
            torch.from_numpy(array[real]).to(goals.device) for array in (rollout.masks, rollout.actions)
        )
        actions = actions.to(goals.dtype) if actions.is_floating_point() else actions
        with torch.no_grad():
            before, _ = self.policy.judge(behaviour, masks, actions)
        for _ in range(options["epochs"]):
            for batch in np.array_split(
                random.permutation(len(rows)), -(-len(rows) // options["batch_size"])
            ):
                table, at = self.inputs.table(rows[batch]), torch.from_numpy(batch).to(goals.device)
                logs, entropy = self.policy.judge(actor(table), masks[at], actions[at])
                ratios, gains = (logs - before[at]).exp(), advantages[at]
                objective = torch.minimum(ratios * gains, ratios.clamp(1 - clip, 1 + clip) * gains).mean()
                loss = options["value_weight"] * (critic(table)[:, 0] - goals[at]).square().mean() - objective
                if options["entropy"]:
                    loss = loss - options["entropy"] * entropy
                networks.descend(loss, alpha, options["max_grad_norm"])
        self.updates += 1

    def _rescale(self, targets: Floats) -> None:
        """The critic learns targets of mean 0 and spread 1, so the rewards' unit does not matter."""
        share = max(1 / (self.updates + 1), _TRACKING)
        shift = float(targets.mean()) - self.centre
        variance = share * float(targets.var()) + (1 - share) * (self.spread**2 + share * shift**2)
        self.centre, self.spread = (
            self.centre + share * shift,
            math.sqrt(variance) or abs(shift) or self.spread,
        )

    def finite(self) -> bool:
        weights = all(bool(parameter.isfinite().all()) for parameter in self.networks.parameters)
        return weights and math.isfinite(self.centre + self.spread)

    def state(self) -> dict[str, Any]:
        """A copy."""
        numbers = {"centre": self.centre, "spread": self.spread, "updates": self.updates}
        return numbers | {
            "inputs": copy.deepcopy(get_state(self.inputs)),
            "networks": self.networks.arrays(),
        }

    def resume(self, state: dict[str, Any], version: int) -> None:
        self.centre = checks.number("The saved centre", state["centre"])
        self.spread = checks.number("The saved spread", state["spread"], 0, above=True)
        self.updates = checks.integer("The saved count of updates", state["updates"])
        put_state(self.inputs, state["inputs"], version)
        self.networks.put(state["networks"])
        if not self.finite():
            raise ValueError("The saved state is damaged: its weights are not finite")
