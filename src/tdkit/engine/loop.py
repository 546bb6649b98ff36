"""The interaction loop. Compiled environments run it compiled; others run the same source as Python."""

import math
from typing import Any, Final

import numpy as np

from tdkit.core.compiler import Part, Scratch, kernel, rarely, variants
from tdkit.core.random import Random
from tdkit.engine.agent import FAULTY, OVER, WAITING, Agent
from tdkit.engine.view import NoTruth
from tdkit.envs.twin import Twin


class NoMasks(Part):
    def offer(self, twin: Twin, agent: Agent) -> None:
        agent.masked = False  # the compiler sees this, and leaves out all that masks need

    def allows_some(self) -> bool:
        return True


class Masks(NoMasks):
    def offer(self, twin: Twin, agent: Agent) -> None:
        twin.write_mask(agent.mask)
        agent.masked = True


class CheckedMasks(NoMasks):
    allowed: int = 1

    def offer(self, twin: Twin, agent: Agent) -> None:
        twin.write_mask(agent.mask)
        agent.masked, self.allowed = True, 0
        for action in range(len(agent.mask)):
            self.allowed += agent.mask[action]

    def allows_some(self) -> bool:
        return self.allowed > 0


class World(Part):
    """A compiled environment, with its random stream."""

    twin: Twin
    random: Random
    masking: Final[NoMasks]
    exploring_starts: Final[bool]

    def reset(self, agent: Agent) -> Any:
        observation = (
            self.twin.explore(self.random) if self.exploring_starts else self.twin.reset(self.random)
        )
        self.masking.offer(self.twin, agent)
        return observation

    def step(self, action: int, agent: Agent) -> tuple[Any, float, bool, bool]:
        result = self.twin.step(action, self.random)
        observation, reward, terminated, truncated = (*result, False)[:4]  # a twin may leave out the last
        self.masking.offer(self.twin, agent)
        return observation, float(reward), bool(terminated), bool(truncated)

    def sound(self, observation: Any, reward: float, terminated: bool) -> bool:
        return True


def _fits_vector(observation: Any, size: int) -> bool:
    total = 0.0
    for number in observation:
        total += number
    return len(observation) == size and math.isfinite(total)


_fits = variants(lambda observation, size: 0 <= observation < size, _fits_vector)


class CheckedWorld(World):
    """For a twin that a user wrote."""

    size: Final[int]  # of the observation space

    def sound(self, observation: Any, reward: float, terminated: bool) -> bool:
        playable = terminated or self.masking.allows_some()
        return playable and math.isfinite(reward) and bool(_fits(observation, self.size))


class Journal(Part):
    """Buffers for one call of `interact`. The caller keeps its budgets within them."""

    returns: Scratch
    lengths: Scratch
    truncated: Scratch
    errors: Scratch
    td_errors: Scratch  # empty unless they are recorded
    episodes: int = 0

    @classmethod
    def sized(cls, episodes: int, steps: int = 0) -> "Journal":
        return cls(
            returns=np.empty(episodes),
            lengths=np.empty(episodes, np.int64),
            truncated=np.empty(episodes, bool),
            errors=np.empty(episodes),
            td_errors=np.empty(steps),
        )

    def note(self, agent: Agent, error: float) -> None:
        row = self.episodes
        self.returns[row], self.lengths[row] = agent.episode_return, agent.episode_length
        self.truncated[row], self.errors[row] = not agent.terminated, error
        self.episodes = row + 1


@kernel
def interact(agent: Agent, world: World, journal: Journal, truth: NoTruth, steps: int, episodes: int) -> int:
    """Run until either budget is spent, and return 0; or stop early with WAITING, DIVERGED or FAULTY."""
    action, td_errors = agent.action, journal.td_errors
    recording = len(td_errors) > 0
    for step in range(steps):
        if rarely(action == OVER):
            if agent.rule.waiting():  # an episode's last step cannot say so
                return WAITING
            observation = world.reset(agent)
            if not world.sound(observation, 0.0, False):
                return FAULTY
            action = agent.begin(observation)
        observation, reward, terminated, truncated = world.step(action, agent)
        if not world.sound(observation, reward, terminated):
            return FAULTY
        action = agent.advance(reward, observation, terminated, truncated)
        if rarely(recording):
            td_errors[step] = agent.td_error
        if action <= WAITING:
            return int(action)
        if rarely(action == OVER):
            journal.note(agent, truth.error())
            episodes -= 1
            if episodes == 0:
                break
    return 0
