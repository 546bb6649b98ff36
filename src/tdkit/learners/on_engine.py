"""What the methods that run on the engine share, whether their actions are discrete or continuous."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.core.locking import unlocked
from tdkit.core.random import Random
from tdkit.engine.agent import CHOICES, Agent
from tdkit.engine.clock import Clock
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Rule
from tdkit.experience.feeder import Feeder
from tdkit.learners.kit import Kit
from tdkit.learners.method import Method


class OnEngine(Method):
    """A `Kit` makes the compiled parts that the options ask for, and a `Feeder` feeds them experience."""

    if TYPE_CHECKING:
        feeder: Feeder = field(init=False)
        _kit: Kit = field(init=False)

    @property
    @unlocked
    def total_steps(self) -> int:
        """The steps learned from so far."""
        return self.feeder.agent.clock.steps

    @property
    @unlocked
    def total_episodes(self) -> int:
        """The episodes that have ended so far."""
        return self.feeder.agent.clock.episodes

    def _make_agent(self, kit: Kit, policy: Policy, rule: Rule, clock: Clock, seed: int) -> Agent:
        return Agent(
            encoder=kit.encoder,
            clock=clock,
            choices=Random.seeded(seed, CHOICES),
            chance=kit.chance,
            policy=policy,
            rule=rule,
            current=kit.encoder.rows(1)[0],
            upcoming=kit.encoder.rows(1)[0],
            current_mask=np.ones(kit.actions, bool),
            mask=np.ones(kit.actions, bool),
            random_start=self._options.get("exploring_starts", False),
        )

    def _option(self, name: str) -> Any:
        setting = self._kit.settings.get(name) if "_kit" in vars(self) else None
        return self._options[name] if setting is None else setting.now()

    def _state(self) -> dict[str, Any]:
        return self.feeder.state() | self._kit.state()

    def _resume(self, state: dict[str, Any], version: int) -> None:
        self.feeder.resume(state, version)
        self._kit.resume(state)
        self._drop_cached()
