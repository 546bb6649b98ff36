"""What every method offers to users, to the command line and to sweeps, however it learns."""

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from tdkit.core import checks
from tdkit.core.files import PathLike
from tdkit.core.options import count, fraction, option
from tdkit.core.progress import Progress
from tdkit.core.random import checked_seed
from tdkit.envs import wrapper_state
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import to_plain
from tdkit.experience.history import History
from tdkit.learners.shipping import Shippable

Advance: TypeAlias = Callable[[int | None, int | None, Progress], History]
Callback: TypeAlias = Callable[[Any, History], Any]

_EVERY = 10_000
"""The steps between checks, for a callback or a log with no `every`. A short run gets ten checks."""


class Method(Shippable):
    """Base of all that learns from an environment."""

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
        self,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        every: int | None = None,
        callback: Callback | None = None,
        log: PathLike | None = None,
        progress: bool = True,
    ) -> History:
        """Drive the environment for this many more episodes, or steps. A later call carries on.

        With neither, it learns until the greedy return settles, and then goes back to its best policy.
        `history.stopped` says why it stopped.

        Args:
            every: Check the greedy policy after each so many steps, for `history.checks`. This never changes
                what is learned.
            callback: `callback(agent, history)` is called at each check, and stops the run by returning True.
            log: A folder for the checks and episodes: as CSV, and for TensorBoard if its writer is installed.
            progress: Show a bar on long runs, if standard error is a terminal.
        """
        return self._learn(self._advance, episodes, steps, every, callback, log, progress)

    @property
    def total_steps(self) -> int:
        """The steps learned from so far."""
        raise NotImplementedError

    def _steps_so_far(self) -> int:
        try:
            return self.total_steps
        except NotImplementedError:  # it learns from a log
            return 0

    @property
    def diagnostics(self) -> dict[str, float]:
        """Numbers that tell how learning is going, such as a loss. Each check records them."""
        return {}

    def usual_steps(self) -> int:
        """Roughly how many steps it needs for a small problem, which sets the pace of `learn()`."""
        return 100_000

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """What `td.evaluate` calls. The problem has a time limit."""
        raise NotImplementedError

    def check_spaces(self, problem: Problem) -> None:
        """Refuse a problem that this learner's weights mean nothing for."""
        compare_spaces(_spaces(self.problem), problem)

    def _advance(self, episodes: int | None, steps: int | None, bar: Progress) -> History:
        """Learn until either budget is spent, and tell `bar.advance` on the way."""
        raise NotImplementedError

    def _learn(
        self,
        advance: Advance,
        episodes: int | None,
        steps: int | None,
        every: int | None,
        callback: Callback | None,
        log: PathLike | None,
        progress: bool,
    ) -> History:
        unbudgeted = self.controls and episodes is None and steps is None
        if not unbudgeted:
            episodes, steps = budget(episodes, steps)
        if callback is not None and not callable(callback):
            raise TypeError(
                f"callback must be a function of (agent, history), not {checks.show.repr(callback)}"
            )
        if every is not None:
            every = count("every", every)
        elif not unbudgeted and (callback is not None or log is not None):
            every = _EVERY if steps is None else min(_EVERY, max(steps // 10, 1))
        with Progress("Learning", episodes or steps, progress, by_episodes=episodes is not None) as bar:
            if every is None and not unbudgeted:
                return advance(episodes, steps, bar)
            from tdkit.learners.watching.run import watched_run

            return watched_run(
                self, advance, bar, episodes=episodes, steps=steps, every=every, callback=callback, log=log
            )

    def _subject(self) -> dict[str, Any]:
        wrappers = wrapper_state.of(self.problem.examined.given)
        return {"problem": self.problem.recipe(), "spaces": _spaces(self.problem), "wrappers": wrappers}

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        if env is None:
            problem = Problem.from_recipe(subject["problem"])
        else:
            problem = Problem(env, max_episode_steps=options["max_episode_steps"])
            compare_spaces(subject["spaces"], problem)
        wrapper_state.restore(problem.examined.given, subject.get("wrappers", {}))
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
