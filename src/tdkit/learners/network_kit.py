"""The option `network`: the same rules, over weights whose trace sums a network's gradients."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.options import option
from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.base import Weights
from tdkit.envs.problem import Problem
from tdkit.experience.log import Log
from tdkit.features.base import Encoding
from tdkit.learners.kit import Kit
from tdkit.learners.reading import Readable, read_only
from tdkit.neural import inputs
from tdkit.neural.bounded import Bounded, BoundedActor
from tdkit.neural.network import Network, checked_network, modules_in
from tdkit.neural.perceptron import Perceptron
from tdkit.neural.weights import NetworkWeights, Scales

_VALUES, _ACTOR = "values", "actor"


def _automatic(alpha: Any) -> bool:
    return isinstance(alpha, str) and alpha == "auto"


class NetworkKit(Kit):
    """`networks` are those made so far. A kit for a new step size is given the old kit's."""

    tabular = is_table = False

    def __init__(
        self, problem: Problem, options: dict[str, Any], columns: int, networks: dict[str, Network]
    ) -> None:
        super().__init__(problem, options, columns)
        self.networks, normalised = networks, _automatic(options["alpha"])
        self.scales = Scales(inputs.inputs_for(self.encoder), self.clock, options["gamma"], normalised)

    def encoding(self) -> Encoding:
        return inputs.encoding(self.options["features"], self.problem)

    def weights(self, *, traced: bool = False, columns: int | None = None, initial: bool = True) -> Weights:
        """The only weights that `initial_value` is not for are an actor's."""
        role, columns = _VALUES if initial else _ACTOR, columns or self.columns
        if role not in self.networks:
            self.networks[role] = self._network(role, columns)
        offset = self.options["initial_value"] if initial else 0.0
        return NetworkWeights.of(self.networks[role], self.scales, columns, offset, initial)

    def step_size(
        self, name: str = "alpha", *, by_visits: bool = True, columns: int | None = None
    ) -> StepSize:
        """The only step size that does not go by visits is an actor's."""
        if not _automatic(self.options[name]):
            return super().step_size(name)
        if self.columns == 1:  # the values of a fixed policy hold still, so α can fall sooner
            return Bounded(0.0, patience=10_000.0)
        return Bounded(0.0) if by_visits else BoundedActor(0.0)

    def _network(self, role: str, columns: int) -> Network:
        options = self.options
        modules, defer = modules_in(options["network"]), options.get("update") == "episode"
        if not modules:
            sizes = (self.encoder.size, *options["network"], columns)
            random = np.random.default_rng([options["seed"], role == _ACTOR])
            return Perceptron.drawn(sizes, self.encoder.width(), random, defer)
        from tdkit.neural.modules import Wrapped, actor_and_critic
        from tdkit.neural.torch_network import Tensors, TorchNetwork

        shape = inputs.input_shape(options["features"], self.problem, self.encoder)
        if "actor_alpha" not in options:
            return TorchNetwork(Tensors(Wrapped(modules[0], shape, columns), defer))
        for name, module in zip(
            (_ACTOR, _VALUES), actor_and_critic(modules, shape, self.actions), strict=True
        ):
            self.networks[name] = TorchNetwork(Tensors(module, defer))
        return self.networks[role]


class WithNetwork(Readable):
    network: Any = option(
        default=None, help="Hidden sizes, such as (64, 64), or a torch module.", check=checked_network
    )

    @property
    def weights(self) -> Floats:
        """A read-only copy: `[features]`, `[features, actions]`, or a network's as one vector. Assignable."""
        return super().weights if self.network is None else read_only(self._shown().read()[:, 0])

    @weights.setter
    def weights(self, weights: Any) -> None:
        if self.network is None:
            self._write(self._kit.shaped("weights", weights))
        else:
            self._write(checks.shaped("weights", checks.finite("weights", weights), self.weights.shape))

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        if self.network is None:
            return
        if self._options.get("trace") == "replacing":
            raise ValueError("trace='replacing' is for binary features: it does not combine with network")
        if np.ndim(self.initial_value):
            raise ValueError(
                "With network, initial_value must be one number. Assign to .weights to set them."
            )
        if len(modules_in(self.network)) > 1 and "actor_alpha" not in self._options:
            raise ValueError(
                f"{type(self).__name__} takes one module as its network, not an actor and a critic"
            )

    def _make_kit(self, options: dict[str, Any], batch: bool = False) -> Kit:
        if options["network"] is None:
            return super()._make_kit(options, batch)
        return NetworkKit(self.problem, options, self._columns(), self._networks())

    def _converge(self, log: Log) -> Floats:
        if self.network is not None:
            raise ValueError(
                "until_converged=True solves for linear weights: it does not combine with network"
            )
        return super()._converge(log)

    def _networks(self) -> dict[str, Network]:
        return getattr(vars(self).get("_kit"), "networks", {})

    def _tensors(self) -> list[Any]:
        """The state that torch holds."""
        held = [vars(network).get("tensors") for network in self._networks().values()]
        return [tensor for tensors in held if tensors for tensor in tensors.saved()]

    def _state(self) -> dict[str, Any]:
        if not (tensors := self._tensors()):
            return super()._state()
        from tdkit.neural.modules import to_array

        return super()._state() | {"tensors": [to_array(tensor) for tensor in tensors]}

    def _resume(self, state: dict[str, Any], version: int) -> None:
        super()._resume(state, version)
        if tensors := self._tensors():
            from tdkit.neural.modules import put_arrays

            put_arrays(tensors, state["tensors"])
