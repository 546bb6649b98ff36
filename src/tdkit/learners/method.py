"""What every method offers to users, to the command line and to sweeps, however it learns."""

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from tdkit.core import checks
from tdkit.core.files import PathLike
from tdkit.core.options import count, fraction, option
from tdkit.core.origin import is_built_in
from tdkit.core.progress import Progress
from tdkit.core.random import checked_seed
from tdkit.envs import wrapper_state
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import to_plain
from tdkit.experience.history import History
from tdkit.export.policy import PolicyGraph
from tdkit.learners.saving import Saveable

Advance: TypeAlias = Callable[[int | None, int | None, Progress], History]
Callback: TypeAlias = Callable[[Any, History], Any]

_EVERY = 10_000
"""The steps between checks, for a callback or a log with no `every`. A short run gets ten checks."""


class Method(Saveable):
    """Base of all that learns from an environment.

    A method writes `act`. It may add `_act_on_batch` for speed, and `_add_policy` to be exported.
    """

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

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action. Repeatable, and changes nothing."""
        raise NotImplementedError

    def actions(self, observations: Any, masks: Any = None) -> Any:
        """`act` for many observations, within `masks` of `[rows, actions]`.

        It gives an array with a row for each or, if the actions are tuples or dicts, a list.
        """
        if not is_built_in(type(self).act):
            return self._act_on_each(observations, masks)
        return self._act_on_batch(observations, masks)

    def export(self, path: PathLike) -> None:
        """Write the greedy policy as an ONNX file, which runs without tdkit. It needs the extra `onnx`.

        The input "observation" is a batch of what `act` takes, and the output is "action". Features,
        normalisation and the scaling of actions are inside. `mask_actions=True` adds an input "mask".

        - A `Tuple` or a `Dict` is one row of numbers, in the order of the space's entries (Gymnasium sorts a
          plain dict's keys), and in a type that holds them all. So Blackjack's are `[batch, 3]` of int64.
        - With `Active` features, each row lists the features that are on, padded with -1.
        - If PPO chooses an action's dimensions apart, their masks are laid end to end. Masks that are part of
          a known model, and are always obeyed, are inside the file.
        - The file refuses what `act` refuses: a state outside its space, a number that is not finite, or a
          mask that allows nothing. ONNX Runtime reports an index out of bounds, at a node whose name says
          which.
        - With tables and binary features it chooses exactly as `act` does. Other sums are rounded in another
          order, so actions whose values differ only by rounding may swap. A torch module is exported in
          float32.
        - It uses operator set 18. Tables and features are in float64 and int64, which some runtimes for
          phones and accelerators lack.
        """
        if not is_built_in(type(self).act):
            raise ValueError(f"{type(self).__name__}.act cannot be exported, as it is Python code")
        graph = PolicyGraph(self.problem, self._options["mask_actions"])
        self._add_policy(graph)
        from tdkit.export.onnx_file import write

        write(graph, path, name=f"{type(self).__name__} on {self.problem.name}")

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

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        return self._act_on_each(observations, masks)

    def _act_on_each(self, observations: Any, masks: Any) -> Any:
        each = self.problem.observations.elements(observations, "observations")
        if masks is None:
            masks = [None] * len(each)
        elif len(masks) != len(each):
            raise ValueError(f"masks must have a row for each of {len(each)} observations, not {len(masks)}")
        actions = [self.act(observation, mask) for observation, mask in zip(each, masks, strict=True)]
        space = self.problem.action_space
        return actions if space is not None and space.shape is None else np.array(actions)

    def _add_policy(self, graph: PolicyGraph) -> None:
        """Write what `act` does into the graph."""
        raise ValueError(
            f"{type(self).__name__} has no learned policy to export. Use a control method, such as td.auto's."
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
