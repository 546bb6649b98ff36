"""PPO's loop: fill the rollout, learn from it, and begin again."""

import math
import time
from typing import Any

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.core.errors import DivergenceError
from tdkit.core.progress import Pace, Progress
from tdkit.engine.agent import NO_LIMIT
from tdkit.engine.clock import Timed, timed
from tdkit.envs.problem import Problem
from tdkit.experience.history import History
from tdkit.experience.worlds import refuse_endless
from tdkit.methods.ppo.action_spaces import Actions, Choices
from tdkit.methods.ppo.collector import Collector, Episodes, history_of
from tdkit.methods.ppo.model import PPOModel
from tdkit.methods.ppo.update import Update

_ENDLESS = 1_000_000  # steps without an episode's end, after which a budget of episodes is given up


def automatic_step_size(steps: int) -> float:
    """Adam's step size starts at 0.002, has halved after 20,000 steps, and settles at 0.0002."""
    return max(2e-3 / (1 + steps / 20_000), 2e-4)


def automatic_entropy(steps: int, actions: Actions) -> float:
    """For discrete actions the bonus starts at 0.4, has halved after 30,000 steps, and fades away.

    Until a goal is first found, standardised advantages are mostly noise, and without a bonus the policy
    settles on that noise and stops looking. Each of several heads has a smaller part in an advantage. A
    Gaussian's spread needs no bonus, as it shrinks slowly.
    """
    if not isinstance(actions, Choices):
        return 0.0
    return 0.4 / (1 + (steps / 30_000) ** 2) / math.sqrt(len(actions.counts))


class Trainer:
    def __init__(self, model: PPOModel, problem: Problem, vector: Any, options: dict[str, Any]) -> None:
        self.model, self.problem, self.seed = model, problem, options["seed"]
        width = options["num_envs"]
        times = -(-options["rollout_steps"] // width)
        self.collector = Collector(
            model, problem, vector, width=width, times=times, seed=self.seed, explore=True
        )
        self.rollout, self.clock = self.collector.rollout, self.collector.rollout.clock
        self.update, self.pace = Update.of(model, self.rollout, options), Pace()
        self.entropy = options["entropy"]
        self.diagnostics: dict[str, float] = {}
        self.loaded = False  # since the last `advance`
        self.set_alpha(options["alpha"])

    def set_alpha(self, alpha: Any) -> None:
        self.alpha: Timed | None = None if isinstance(alpha, str) else timed("alpha", alpha, self.clock)

    def advance(self, episodes: int | None, steps: int | None, bar: Progress) -> History:
        """Go on until either budget is spent."""
        rollout, clock, pieces = self.rollout, self.clock, list[Episodes]()
        if steps is None:
            refuse_endless(self.problem, self.problem.limit or NO_LIMIT)
        began = last_end = clock.steps
        steps_left, episodes_left = (NO_LIMIT if budget is None else budget for budget in (steps, episodes))
        with self.model.working():
            if self.loaded:
                self.collector.actor.recall_logs()
                self.loaded = False
            while rollout.full() or (steps_left and episodes_left):
                if rollout.full():
                    self._learn_from_rollout()
                    continue
                if not rollout.behind():
                    self.collector.collect(steps_left, episodes_left, self.model.scale.updates)
                before, ended = clock.steps, rollout.count(steps_left, episodes_left)
                steps_left, episodes_left = steps_left - (clock.steps - before), episodes_left - ended
                pieces.append(rollout.episodes(rollout.ends[:ended]))
                bar.advance(clock.steps - before, pieces[-1][0])
                if ended:
                    last_end = clock.steps
                elif steps is None and not self.problem.limit and clock.steps > last_end + _ENDLESS:
                    raise ValueError(
                        f"No episode has ended in {_ENDLESS:,} steps, and one may never. What was learned is "
                        "kept. Set max_episode_steps, or use steps=."
                    )
        return history_of(pieces, clock.steps - began, self.collector.compiled)

    def _learn_from_rollout(self) -> None:
        """All or nothing: after Ctrl-C the next call does it again, and divergence keeps the last weights."""
        roll_back = self.model.checkpoint()
        try:
            if not self._improve():
                self.rollout.clear()
                raise DivergenceError(
                    f"Learning diverged at step {self.clock.steps:,}. Try a smaller alpha or alpha='auto', "
                    "with normalize=True, or observations and rewards on a smaller scale."
                )
        except BaseException:
            roll_back()
            raise
        self.rollout.clear()

    def _improve(self) -> bool:
        """Return whether all stayed finite."""
        rollout, update, scale = self.rollout, self.update, self.model.scale
        alpha = automatic_step_size(self.clock.steps) if self.alpha is None else self.alpha.now()
        automatic = automatic_entropy(self.clock.steps, self.model.actions)
        update.objective.entropy = automatic if self.entropy == "auto" else self.entropy
        present, reached, masks, actions = map(
            _by_cell, (rollout.present, rollout.reached, rollout.masks, rollout.actions)
        )
        total, done = update.prepare(present, reached), 0
        while done < total:
            size, began = min(self.pace.size, total - done), time.perf_counter()
            if not update.descend(present, masks, actions, alpha, done, done + size):
                return False
            self.pace.took(size, time.perf_counter() - began)
            done += size
        if total:
            self.diagnostics = update.diagnostics()
        return math.isfinite(scale.centre + scale.spread)

    def state(self) -> dict[str, Any]:
        collector = self.collector
        return {
            "model": self.model.state(),
            "rollout": self.rollout.state(),
            "alpha_since": 0 if self.alpha is None else self.alpha.origin,
            "twins": collector.streams.state() if collector.actor.running else None,
            "diagnostics": dict(self.diagnostics),
        }

    def resume(self, state: dict[str, Any], version: int) -> None:
        collector = self.collector
        collector.actor.running, self.loaded = False, True
        self.rollout.resume(state["rollout"], version)
        if not self.model.actions.holds(self.rollout.actions):
            raise ValueError("The saved state is damaged: its actions are not possible ones")
        if self.alpha is not None:
            self.alpha.origin = checks.integer("The saved schedule's start", state["alpha_since"])
        self.model.resume(state["model"], version)
        self.diagnostics = {name: float(value) for name, value in state["diagnostics"].items()}
        if state["twins"] is not None and collector.compiled:
            collector.actor.running = collector.streams.resume(state["twins"], version)


def _by_cell(array: Array) -> Array:
    times, width, columns = array.shape
    return array.reshape(times * width, columns)
