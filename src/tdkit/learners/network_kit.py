"""The option `network`: the same rules, over weights whose trace sums a network's gradients."""

import copy
from collections import Counter
from typing import Any

import numpy as np

from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.base import Weights
from tdkit.envs.problem import Problem
from tdkit.features.base import Encoding
from tdkit.learners.kit import Kit, Role
from tdkit.neural import inputs
from tdkit.neural.bounded import Bounded, BoundedActor
from tdkit.neural.network import Network, modules_in
from tdkit.neural.perceptron import Perceptron
from tdkit.neural.weights import NetworkWeights, Scales

_PREDICTION_PATIENCE = 10_000.0
"""Steps until an automatic α has halved. The values of a fixed policy hold still, so it can fall early."""


def _automatic(alpha: Any) -> bool:
    return isinstance(alpha, str) and alpha == "auto"


class NetworkKit(Kit):
    """Each call of `weights` gives a network of its own."""

    has_network = True
    tabular = is_table = False

    def __init__(self, problem: Problem, options: dict[str, Any], columns: int) -> None:
        if options.get("trace") == "replacing":
            raise ValueError("trace='replacing' is for binary features: it does not combine with network")
        if np.ndim(options["initial_value"]):
            raise ValueError(
                "With network, initial_value must be one number. Assign to .weights to set them."
            )
        super().__init__(problem, options, columns)
        self.scales = Scales(
            inputs=inputs.inputs_for(self.encoder),
            clock=self.clock,
            gamma=options["gamma"],
            tracking=_automatic(options["alpha"]),
        )
        self._networks: dict[tuple[Role, int], Network] = {}  # by role, and by order within it
        self._given_out = Counter[Role]()

    def remade(self, options: dict[str, Any]) -> "NetworkKit":
        kit = type(self)(self.problem, options, self.columns)
        kit._networks = self._networks  # a user's module must stay the one that is trained
        return kit

    def encoding(self) -> Encoding:
        return inputs.encoding(self.options["features"], self.problem)

    def weights(self, *, traced: bool = False, role: Role = "values") -> Weights:
        columns, number = self.columns_of(role), self._given_out[role]
        self._given_out[role] += 1
        if (role, number) not in self._networks:
            make = self._module if modules_in(self.options["network"]) else self._perceptron
            self._networks[role, number] = make(role, number)
        return NetworkWeights.of(
            self._networks[role, number],
            self.scales,
            columns,
            offset=0.0 if role == "actor" else self.options["initial_value"],
            counts_reward=role != "actor",
        )

    def step_size(self, name: str = "alpha", *, role: Role = "values", by_visits: bool = True) -> StepSize:
        if not _automatic(self.options[name]):
            return super().step_size(name, role=role)
        if self.columns == 1:
            return Bounded(reach=0.0, patience=_PREDICTION_PATIENCE)
        return BoundedActor(reach=0.0) if role == "actor" else Bounded(reach=0.0)

    def _perceptron(self, role: Role, number: int) -> Network:
        sizes = (self.encoder.size, *self.options["network"], self.columns_of(role))
        stream = 2 * number + 1 if role == "actor" else 2 * number
        random = np.random.default_rng([self.options["seed"], stream])
        return Perceptron.drawn(sizes, self.encoder.width(), random, self._defers())

    def _module(self, role: Role, number: int) -> Network:
        """The user's own module is the first network of its role, and later ones are copies of it."""
        from tdkit.neural.modules import Wrapped, actor_and_critic
        from tdkit.neural.torch_network import Tensors, TorchNetwork

        if number > 0:
            return copy.deepcopy(self._networks[role, 0])
        modules = modules_in(self.options["network"])
        shape = inputs.input_shape(self.options["features"], self.problem, self.encoder)
        if role == "values":
            if len(modules) > 1:
                raise ValueError("This method takes one module as its network, not an actor and a critic")
            return TorchNetwork(Tensors(Wrapped(modules[0], shape, self.columns), self._defers()))
        actor, critic = actor_and_critic(modules, shape, self.actions)
        self._networks["actor", 0] = TorchNetwork(Tensors(actor, self._defers()))
        self._networks["critic", 0] = TorchNetwork(Tensors(critic, self._defers()))
        return self._networks[role, 0]

    def state(self) -> dict[str, Any]:
        if not modules_in(self.options["network"]):
            return {}
        from tdkit.neural.modules import to_array

        return {"tensors": [to_array(tensor) for tensor in self._tensors()]}

    def resume(self, state: dict[str, Any]) -> None:
        if modules_in(self.options["network"]):
            from tdkit.neural.modules import put_arrays

            put_arrays(self._tensors(), state["tensors"])

    def _tensors(self) -> list[Any]:
        networks: Any = self._networks.values()
        return [tensor for network in networks for tensor in network.tensors.saved()]
