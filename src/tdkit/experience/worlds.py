"""What an agent is driven in: a compiled twin, or any environment through its own methods."""

from typing import Any, ClassVar
from weakref import WeakValueDictionary

from tdkit.core.origin import is_built_in
from tdkit.core.random import Random
from tdkit.engine.agent import NO_LIMIT
from tdkit.engine.loop import CheckedMasks, CheckedWorld, Masks, NoMasks, World
from tdkit.envs import stepping
from tdkit.envs.instances import packing
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Opaque
from tdkit.experience.stepper import Stepper


class GymWorld:
    """Any environment, through its own `reset` and `step`."""

    _users: ClassVar["WeakValueDictionary[int, GymWorld]"] = WeakValueDictionary()

    def __init__(self, problem: Problem, random: Random) -> None:
        if problem.env is None or problem.actions is None:
            raise ValueError(
                "There is no environment to drive, only td.Spaces. Supply the experience with start and "
                "step, or with replay."
            )
        self.env, self.random, self.masked = problem.env, random, problem.masked
        self.decode, self.seeded = problem.actions.decode, False

    def __getstate__(self) -> dict[str, Any]:
        """A copy of an environment that is rebuilt by its constructor, as Box2D's are, has no episode."""
        is_rebuilt = bool(packing.self_pickling_layers(self.env)) and not packing.can_pack(self.env)
        return vars(self) | {"carries_on": not is_rebuilt}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("carries_on", True):
            self._users.setdefault(id(self.env.unwrapped), self)

    @classmethod
    def disturb(cls, env: Any) -> None:
        """Say that something else is about to reset this environment."""
        cls._users.pop(id(env.unwrapped), None)

    def undisturbed(self) -> bool:
        """Was this the last to reset the environment? Two learners may share one."""
        return self._users.get(id(self.env.unwrapped)) is self

    def reset(self, agent: Stepper) -> Any:
        fresh = not (self.seeded and self.undisturbed())
        observation, info = stepping.reset(self.env, self.random.below(2**31) if fresh else None)
        self._users[id(self.env.unwrapped)], self.seeded = self, True
        agent.offered_mask = info.get("action_mask") if self.masked else None
        return observation

    def step(self, action: int, agent: Stepper) -> tuple[Any, Any, Any, Any]:
        observation, reward, terminated, truncated, info = stepping.step(self.env, self.decode(action))
        if self.masked:
            agent.offered_mask = info.get("action_mask")
        return observation, reward, terminated, truncated

    @staticmethod
    def sound(observation: Any, reward: Any, terminated: Any) -> bool:
        return True  # the stepper checks, and can say what is wrong


def make_world(problem: Problem, random: Random, compiled: bool, exploring_starts: bool) -> World | GymWorld:
    """A twin if there is one and, as `compiled` says, the agent needs no Python at each step."""
    twin, space = problem.twin() if compiled else None, problem.observations
    if twin is None or isinstance(space, Opaque):
        if exploring_starts and problem.env is not None:
            raise ValueError(f"exploring_starts must set the state, which {problem.name} does not allow")
        return GymWorld(problem, random)
    masking = Masks() if problem.masked else NoMasks()
    if is_built_in(type(twin)):
        return World(twin, random, masking, exploring_starts)
    if problem.masked:
        masking = CheckedMasks()
    return CheckedWorld(twin, random, masking, exploring_starts, size=space.size)


def refuse_endless(problem: Problem, limit: int) -> None:
    """Refuse a budget of episodes where it is known that none will end."""
    model = problem.known_model()
    if limit == NO_LIMIT and model is not None and not model.episodic:
        raise ValueError(
            f"{problem.name} never ends, so it has no episodes. Use steps=, or max_episode_steps."
        )
