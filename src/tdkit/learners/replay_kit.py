"""The options and parts of the methods that train networks from a replay buffer."""

import math
from typing import Any

from tdkit.core import checks
from tdkit.core.options import count, option
from tdkit.engine.clock import Timed, timed
from tdkit.engine.replay_buffer import ReplayBuffer, bytes_a_step
from tdkit.engine.rules.base import Moment, Rule, Wrapper
from tdkit.envs.problem import Problem
from tdkit.features.base import Encoding
from tdkit.learners import batch_options
from tdkit.learners.kit import Kit
from tdkit.learners.method import Method
from tdkit.neural.minibatch.choice import CNN, uses_torch, working_with
from tdkit.neural.minibatch.inputs import observer
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import Batches, Pacing, ValueUnit

_FIRST_ALPHA, _PATIENCE = 1e-3, 100_000.0
"""An automatic α starts at this, and has halved after so many updates."""
_STEPS, _BYTES = 100_000, 2**31
"""The default buffer holds this many steps, unless they would take more memory than this, as images do."""


class DeepReplay(Method):
    """Declares the options that a `ReplayKit` reads."""

    alpha: Any = batch_options.alpha()
    network: Any = batch_options.network()
    layer_norm: bool = option(default=True, help="Normalise each hidden layer's sums.", check=checks.flag)
    n: int = option(default=3, help="Learn from n-step returns.", check=count)
    buffer: int | None = option(
        default=None,
        help="The steps kept for replay: by default 100,000, or as many as fit in 2 GiB.",
        check=count,
    )
    batch_size: int = option(default=64, help="Steps in each gradient step.", check=count)
    warmup: int = option(default=500, help="Steps before the first update.", check=checks.integer)
    train_every: int = option(default=1, help="Steps between updates.", check=count)
    initial_value: Any = option(default=0.0, help="Every value at the start.", check=checks.number)
    device: str | None = batch_options.device()
    threads: int = batch_options.threads()


class WithinTorch(Wrapper):
    """Runs a rule under the settings that torch needs. It is never compiled."""

    network: Any
    threads: int

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        with working_with(self.network, self.threads):
            return self.inner.update(now, reward, terminated, after)

    def values(self, x: Any) -> Any:
        with working_with(self.network, self.threads):
            return self.inner.values(x)


class ReplayKit(Kit):
    """A method puts its networks in `networks`, from where they are saved."""

    has_network = True
    tabular = is_table = False

    def __init__(self, problem: Problem, options: dict[str, Any], columns: int) -> None:
        self.observer = observer(problem, options["features"], convolved=options["network"] == CNN)
        self.networks: list[BatchNetwork] = []
        super().__init__(problem, options, columns)
        self.pacing = Pacing(
            clock=self.clock,
            alpha=Timed(self.clock, 0.0, 0.0),
            patience=math.inf,
            warmup=options["warmup"],
            every=options["train_every"],
        )
        self.retime("alpha", options["alpha"])

    def encoding(self) -> Encoding:
        return Encoding(self.observer.reader, self.observer.inputs.encoder)

    def count_actions(self) -> int:
        return self.columns

    def batches(self, continuous: bool = False) -> Batches:
        options, fitting = self.options, _BYTES // bytes_a_step(self.encoder, self.columns)
        capacity = options["buffer"] or max(1, min(_STEPS, fitting))
        return Batches.of(
            ReplayBuffer.empty(self.encoder, capacity, self.columns, continuous),
            self.observer.inputs,
            self.chance,
            size=options["batch_size"],
            n=options["n"],
            gamma=options["gamma"],
        )

    def value_scale(self) -> ValueUnit:
        return ValueUnit(gamma=self.options["gamma"], offset=self.options["initial_value"])

    def can_retime(self, name: str, value: Any) -> bool:
        return True

    def retime(self, name: str, value: Any) -> None:
        if name != "alpha":
            super().retime(name, value)
            return
        if isinstance(value, str):
            alpha, patience = timed(name, _FIRST_ALPHA, self.clock), _PATIENCE
            self.settings.pop(name, None)
        else:
            alpha, patience = timed(name, value, self.clock), math.inf
            self.settings[name] = alpha
        self.pacing.alpha, self.pacing.patience = alpha, patience  # type: ignore[misc]  # no kernel is running

    def for_its_networks(self, rule: Rule) -> Rule:
        network = self.options["network"]
        if not uses_torch(network):
            return rule
        return WithinTorch(rule.weights, rule, network, self.options["threads"])

    def state(self) -> dict[str, Any]:
        return {"networks": [network.state() for network in self.networks]}

    def resume(self, state: dict[str, Any]) -> None:
        if len(state["networks"]) != len(self.networks):
            raise ValueError("The saved state is damaged: it has the wrong number of networks")
        for network, saved in zip(self.networks, state["networks"], strict=True):
            network.resume(saved)
