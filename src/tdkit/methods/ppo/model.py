"""All that PPO learns, and how it is read and saved."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.locking import ThreadSafe
from tdkit.envs.problem import Problem
from tdkit.methods.ppo.action_spaces import actions_of
from tdkit.methods.ppo.advantages import ValueScale
from tdkit.neural.minibatch.activations import Tanh
from tdkit.neural.minibatch.choice import CNN, Head, NetworkDesign, uses_torch, working_with
from tdkit.neural.minibatch.inputs import observer
from tdkit.neural.minibatch.network import BatchNetwork

_ADAM_EPSILON = 1e-5
_PIECE = 64  # rows. A compiled network takes a minibatch in pieces, whose units stay in the nearest cache.
_FEWEST_ROWS = 256  # a torch module takes at least so many at once when it is only read
_MOMENTS = ("means", "squares")


class PPOModel:
    """The actor, the critic and their statistics. `rows` are features, as the observer gives them."""

    def __init__(self, problem: Problem, options: dict[str, Any]) -> None:
        self.network, self.threads = options["network"], options["threads"]
        self.actions = actions_of(problem, options["joint_actions"])
        self.observer = observer(problem, options["features"], convolved=self.network == CNN)
        batch = max(min(options["batch_size"], options["rollout_steps"]), _FEWEST_ROWS)
        rows = self.observer.most_rows(batch if uses_torch(self.network) else _PIECE)
        design = NetworkDesign(
            network=self.network,
            shape=self.observer.shape,
            rows=rows,
            activation=Tanh,
            epsilon=_ADAM_EPSILON,
            device=options["device"],
        )
        # At first the policy is even, and every value the same.
        heads = Head(self.actions.outputs, gain=0.01), Head(1, gain=0.0)
        self.actor, self.critic = design.make(heads, np.random.default_rng(options["seed"]))
        self.distribution = self.actions.distribution(rows, _ADAM_EPSILON)
        self.scale = ValueScale(centre=options["initial_value"])

    def working(self) -> AbstractContextManager[None]:
        """The networks must be used within this."""
        return working_with(self.network, self.threads)

    # -- Reading

    def outputs(self, network: BatchNetwork, rows: Array) -> Floats:
        with self.working():
            return self.observer.outputs(network, rows)

    def values(self, rows: Array) -> Floats:
        return np.asarray(self.scale.centre + self.scale.spread * self.outputs(self.critic, rows)[:, 0])

    def likeliest(self, observation: Any, allowed: Bools) -> Any:
        outputs, action = (
            self.outputs(self.actor, self.observer.row(observation))[0],
            self.actions.blank.copy(),
        )
        self.distribution.choose(outputs, allowed, np.zeros(len(outputs)), action)
        return self.actions.decode(action[None])[0]

    def chances(self, rows: Array, allowed: Bools | bool, explore: bool) -> Floats:
        return self.actions.discrete("probabilities").chances(
            self.outputs(self.actor, rows), allowed, explore
        )

    def probabilities(self, observation: Any, mask: Any, explore: bool) -> Floats:
        allowed = True if mask is None else self.actions.discrete("mask").read_mask(mask)
        return np.asarray(self.chances(self.observer.row(observation), allowed, explore)[0])

    # -- Saving

    def checkpoint(self) -> Callable[[], None]:
        """A function that puts the present state back."""
        networks = [part.checkpoint() for part in (self.actor, self.critic, self.distribution.parameters)]
        statistics = [
            (part, field.name, copy.copy(getattr(part, field.name)))
            for part in (self.scale, self.observer.inputs)
            for field in part._fields
            if field.saved
        ]

        def roll_back() -> None:
            for put_back in networks:
                put_back()
            for part, name, value in statistics:
                setattr(part, name, value)

        return roll_back

    def state(self) -> dict[str, Any]:
        """A copy. The networks' lists of arrays are joined: the actor's, any log spreads, the critic's."""
        states = self.actor.state(), self.distribution.parameters.state(self._spreads), self.critic.state()
        joined = {
            name: [array for state in states for array in state[name]] for name in ("weights", *_MOMENTS)
        }
        inputs = copy.deepcopy(get_state(self.observer.inputs))
        return get_state(self.scale) | {"inputs": inputs, "networks": joined | {"steps": states[0]["steps"]}}

    def resume(self, state: dict[str, Any], version: int) -> None:
        self.scale.centre = checks.number("The saved centre", state["centre"])
        self.scale.spread = checks.number("The saved spread", state["spread"], 0, above=True)
        self.scale.updates = checks.integer("The saved count of updates", state["updates"])
        put_state(self.observer.inputs, state["inputs"], version)
        spreads = len(self._spreads(self.distribution.parameters.weights))
        of_actor, rest = _split(state["networks"], *self.actor.array_counts())
        of_spreads, of_critic = _split(rest, spreads, spreads)
        roll_back = self.actor.checkpoint()
        try:
            self.actor.resume(of_actor)
            self.distribution.parameters.resume(of_spreads, self._spreads)
            self.critic.resume(of_critic)
        except ValueError:  # the actor may be the user's module
            roll_back()
            raise

    def _spreads(self, vector: Array) -> list[Array]:
        return [vector[: self.actions.outputs]] if len(vector) else []


class FrozenPolicy(ThreadSafe):
    """A policy as it was: a function from an observation to each action's probability."""

    def __init__(self, model: PPOModel, explore: bool) -> None:
        self._model, self._explore = copy.deepcopy(model), explore

    def __call__(self, observation: Any, mask: Any = None) -> Floats:
        return self._model.probabilities(observation, mask, self._explore)


def _split(joined: dict[str, Any], weights: int, moments: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The state of the first network, which has so many arrays, and that of the rest."""
    counts = {"weights": weights} | dict.fromkeys(_MOMENTS, moments)
    first = {name: joined[name][:count] for name, count in counts.items()}
    rest = {name: joined[name][count:] for name, count in counts.items()}
    return joined | first, joined | rest
