"""The compiled agent: features, a policy and a rule, and its place in the episode."""

from typing import Any, Final

from tdkit.core.arrays import Array, Bools
from tdkit.core.compiler import Part, Scratch, brief, kernel, rarely
from tdkit.core.compiler.parts import walk
from tdkit.core.compiler.state import get_state, state_fields
from tdkit.core.errors import DivergenceError
from tdkit.core.random import Random
from tdkit.engine.clock import Clock
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.weights.base import Weights
from tdkit.features.encoders import Encoder

# What a step returns in place of an action.
OVER = -1
WAITING = -2  # the rule needs Python's attention
DIVERGED = -3
FAULTY = -4  # a user's compiled environment gave something impossible

ENVIRONMENT, CHOICES, RULE = range(3)
"""The random streams."""

NO_LIMIT = 2**62
LARGEST_ERROR = 1e100
"""An error this large is stopped before it can make the weights infinite."""


class Agent(Part):
    """All three ways of learning go through `absorb`."""

    unrolled = ("current", "upcoming", "current_mask", "mask")
    encoder: Final[Encoder]
    clock: Clock
    choices: Random  # the random stream for choosing actions
    chance: Random  # the rule's random stream, which it gets as `kit.chance`
    policy: Policy
    rule: Rule
    current: Array  # the present state's features
    upcoming: Scratch
    current_mask: Bools
    mask: Scratch  # the next state's allowed actions. The caller writes this and `masked`.
    random_start: Final[bool] = False
    limit: int = NO_LIMIT
    masked: bool = False
    current_masked: bool = False
    action: int = OVER
    ratio: float = 1.0
    td_error: float = 0.0
    episode_length: int = 0
    episode_return: float = 0.0
    terminated: bool = False
    began_at: int = 0  # the clock's steps when the last episode closed

    def allowed(self) -> Bools:
        """The next state's mask, or an empty one if it has none."""
        return self.mask[: len(self.mask) * self.masked]

    def present(self) -> Moment:
        """The state that the agent is in, and the action that it has chosen there."""
        mask = self.current_mask[: len(self.current_mask) * self.current_masked]
        return Moment(self.encoder.recall(self.current), self.action, mask, self.ratio)

    def decide(self, observation: Any, x: Any, mask: Bools, random: Random) -> Moment:
        action, ratio = self.policy.choose(self.rule, observation, x, mask, random)
        return Moment(x, action, mask, ratio)

    def hold(self, moment: Moment) -> int:
        """Make this moment the present, and return its action."""
        self.encoder.keep(moment.x, self.current)
        self.action, self.ratio, self.current_masked = moment.action, moment.ratio, len(moment.mask) > 0
        for action in range(len(moment.mask)):
            self.current_mask[action] = moment.mask[action]
        return moment.action

    @kernel
    def begin(self, observation: Any) -> int:
        """Start an episode, and return the first action."""
        mask = self.allowed()
        self.episode_length, self.episode_return = 0, 0.0
        x = self.encoder.encode(observation, self.upcoming)
        self.hold(self.decide(observation, x, mask, self.choices))
        if rarely(self.random_start):
            self.action = self.choices.below(len(self.mask))
            while self.masked and not self.mask[self.action]:
                self.action = self.choices.below(len(self.mask))
        return self.action

    @kernel
    @brief
    def advance(self, reward: float, observation: Any, terminated: bool, truncated: bool) -> int:
        """Learn from the last action's result. Return the next action, or OVER, WAITING or DIVERGED."""
        mask = self.allowed()
        self.episode_length += 1
        self.episode_return += reward
        truncated = truncated or self.episode_length >= self.limit
        after = Moment(self.encoder.encode(observation, self.upcoming), OVER, mask, 1.0)
        if self.rule.chooses_first() and not rarely(terminated):
            # At a truncation the action is never taken, so no log has it: it is the rule's own draw.
            after = self.decide(
                observation, after.x, after.mask, self.chance if rarely(truncated) else self.choices
            )
        status = self.absorb(self.present(), reward, terminated, truncated, after)
        if status < 0:
            return status
        if not self.rule.chooses_first():
            after = self.decide(observation, after.x, after.mask, self.choices)
        action = self.hold(after)
        return WAITING if self.rule.waiting() else action

    def absorb(self, now: Moment, reward: float, terminated: bool, truncated: bool, after: Moment) -> int:
        """Learn from one transition. Return 0, OVER or DIVERGED."""
        self.rule.weights.observe(now.x, reward, terminated or truncated)
        self.td_error = error = self.rule.update(now, reward, terminated, after)
        self.clock.steps += 1
        if rarely(terminated) or rarely(truncated) or rarely(not abs(error) < LARGEST_ERROR):
            status = self.close(terminated, after)
            return status if abs(error) < LARGEST_ERROR else DIVERGED
        return 0

    def close(self, terminated: bool, last: Moment) -> int:
        errors = self.rule.finish(terminated, last)
        self.clock.episodes += self.clock.steps > self.began_at
        self.began_at = self.clock.steps
        self.action, self.terminated = OVER, terminated
        return OVER if abs(errors) < LARGEST_ERROR else DIVERGED

    @kernel
    def interrupt(self) -> int:
        """Truncate the episode where it stands."""
        return self.close(False, self.present())

    def respond(self, status: int) -> None:
        """Act on what a kernel returned. Python only."""
        if status == WAITING:
            self.rule.attend()
        elif status == DIVERGED:
            raise DivergenceError(
                f"Learning diverged at step {self.clock.steps:,}. Try a smaller alpha or alpha='auto', a "
                "smaller lam, or features and rewards on a smaller scale. Off-policy learning with features "
                "can diverge at any alpha: td.GradientTD does not."
            )

    def take_over(self, old: "Agent") -> None:
        """Carry on from an agent that differs in its kind of step size. Python only."""
        state = get_state(old)
        for path, part, field in state_fields(self):
            if path in state:
                part.put_saved(field, state[path])
        if type(self.rule.weights) is not type(old.rule.weights):
            self.rule.weights.write(old.rule.weights.read())
        if state.keys() != get_state(self).keys():  # some step sizes are kept inside the trace
            for _, part in walk(self):
                if isinstance(part, Weights):
                    part.forget()

    def consistent(self) -> bool:
        return OVER <= self.action < len(self.mask) and self.encoder.holds(self.current)
