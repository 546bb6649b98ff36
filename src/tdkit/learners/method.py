"""What every method offers to users, to the command line and to sweeps, however it learns."""

from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tdkit.core import checks
from tdkit.core.options import count, fraction, option
from tdkit.core.random import checked_seed
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import to_plain
from tdkit.experience.history import History
from tdkit.learners.saving import Saveable


class Method(Saveable):
    controls: ClassVar[bool] = True
    """Does it learn a policy? If not, it learns the values of a given one."""

    if TYPE_CHECKING:
        env: Any = field(kw_only=False)

    gamma: float = option(default=0.99, help="The discount.", check=fraction)
    seed: int | None = option(default=None, help="Fixes the result.", check=checks.integer)
    max_episode_steps: int | None = option(
        default=None, help="Truncate episodes at this length.", check=count
    )
    mask_actions: bool = option(default=False, help="Obey info['action_mask'].", check=checks.flag)

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(options | {"seed": checked_seed(options.get("seed"))})
        self.problem = Problem(env, max_episode_steps=self.max_episode_steps, mask_actions=self.mask_actions)

    def __repr__(self) -> str:
        return self._described(self.problem.name)

    def learn(
        self, *, episodes: int | None = None, steps: int | None = None, progress: bool = True
    ) -> History:
        """Drive the environment for this many more episodes, or steps."""
        raise NotImplementedError

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action. Repeatable, and changes nothing."""
        raise NotImplementedError

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """What `td.evaluate` calls. The problem has a time limit."""
        raise NotImplementedError

    def check_spaces(self, problem: Problem) -> None:
        """Refuse a problem that this learner's weights mean nothing for."""
        compare_spaces(_spaces(self.problem), problem)

    def _subject(self) -> dict[str, Any]:
        return {"problem": self.problem.recipe(), "spaces": _spaces(self.problem)}

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        if env is None:
            return cls(Problem.from_recipe(subject["problem"]), **options)
        problem = Problem(env, max_episode_steps=options["max_episode_steps"])
        compare_spaces(subject["spaces"], problem)
        return cls(problem, **options)


def budget(episodes: Any, steps: Any) -> tuple[int | None, int | None]:
    """The arguments of `learn`, checked."""
    if (episodes is None) == (steps is None):
        raise ValueError("Pass exactly one of episodes= and steps=. To cap episodes, set max_episode_steps.")
    if steps is None:
        return checks.integer("episodes", episodes, 0, 2**61), None
    return None, checks.integer("steps", steps, 0, 2**61)


def _spaces(problem: Problem) -> list[str]:
    """What the weights depend on. Bounds are left out: wrappers often restate them."""

    def outline(plain: Any) -> Any:
        if plain is None or plain["kind"] == "Box":
            return plain and f"Box{plain['low'].shape}"
        if "children" in plain:
            return [(key, outline(child)) for key, child in plain["children"]]
        return f"{plain['kind']}({', '.join(f'{k}={v}' for k, v in plain.items() if k != 'kind')})"

    return [str(outline(to_plain(space))) for space in (problem.observations.space, problem.action_space)]


def compare_spaces(expected: list[str], problem: Problem) -> None:
    for kind, ours, theirs in zip(("observation", "action"), expected, _spaces(problem), strict=True):
        if ours not in (theirs, "None"):
            raise ValueError(f"env has the {kind} space {theirs}, but the learner was made for {ours}")
