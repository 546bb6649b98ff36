"""`td.FittedQ`: a policy from a log alone."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats, check_fits, read_only
from tdkit.core.options import count, not_negative, one_of, option
from tdkit.envs.masks import mask_at, masks_at, table_masks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.experience.given_policies import TABLE_LIMIT
from tdkit.experience.history import History
from tdkit.export.policy import PolicyGraph
from tdkit.features.choice import own_copy
from tdkit.features.tabular import OneHot
from tdkit.learners.method import Method
from tdkit.learners.prediction import Player
from tdkit.offline.bases import LogInputs
from tdkit.offline.counted import TableQ
from tdkit.offline.episodes import Episodes, readable
from tdkit.offline.estimation import estimate_from
from tdkit.offline.evaluation import Estimate
from tdkit.offline.exporting import add_policy
from tdkit.offline.greedy import Greedy, revived
from tdkit.offline.iteration import FeatureQ
from tdkit.offline.sources import columns_of


def _share(name: str, value: Any) -> float:
    return checks.number(name, value, 0, 0.9)


class FittedQ(Method):
    """Fitted Q iteration (Ernst, Geurts and Wehenkel 2005): the best policy that a log can vouch for.

        q(s, a) ← the regression of r + γ max q(s', ·) on (s, a)

    It is cautious. An action's value is lowered where it rests on few rows, and an action that the log hardly
    shows is never chosen. The logged actions must have depended only on what the log shows.

    With n the number of rows that show an action in a state, or 1 / xᵀ(XᵀX)⁻¹x for features x:

    - An action is never chosen if n is under 5 and also under a tenth of the commonest action's. In a state
      that a table has never seen, the agent takes the log's commonest action.
    - On a table, an action costs `caution` × 1.5 σ (1 / √n - 1 / √N). σ is the standard deviation of the
      state's TD errors, and N is its commonest action's count, or 20 if that is more.
    - Least squares averages each value with one imaginary row that has the lowest target, which steers the
      policy towards what the log knows.

    The first argument is `td.Spaces`, or an environment, which is never stepped. A log's masks are always
    obeyed in its targets. A table is solved exactly. Otherwise there are by default up to 7 / (1 - γ)
    iterations, and at most 10,000, or 100 for trees.

    With `gamma=1`, some episode must terminate, and five times an episode's mean length stands in for 1 / (1
    - γ). If a table's counts show a loop that pays for ever, the policy is chosen under the discount that
    matches that length.

    >>> log = td.record("uniform", "CliffWalking-v1", episodes=20, max_episode_steps=5000, seed=0)
    >>> agent = FittedQ("CliffWalking-v1", gamma=1.0, seed=0).fit(log)
    >>> td.evaluate(agent, episodes=1).mean, round(agent.estimate_.value)
    (-13.0, -13)
    """

    features: Any = option(
        default=None, help="One of td.features, or a function. By default a table, or bumps.", check=own_copy
    )
    model: str = option(default="linear", help="'linear' or 'trees'.", check=one_of("linear", "trees"))
    caution: float = option(
        default=1.0, help="Scales the distrust of rare actions. 0 is none.", check=not_negative
    )
    holdout: float = option(
        default=0.2, help="The share of episodes that is kept for estimate_.", check=_share
    )
    iterations: int | None = option(
        default=None, help="Rounds of fitting. By default, until the values settle.", check=count
    )

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env, **options)
        self._space, self._actions = readable(self.problem)
        plain = self.features is None or isinstance(self.features, OneHot)
        is_table = plain and isinstance(self._space, Finite) and self.model == "linear"
        if is_table and self.iterations is not None:
            raise ValueError("A table is solved exactly, so it takes no iterations")
        self._inputs = None if is_table else LogInputs(self.features, self.problem)
        self._greedy: Greedy | None = None
        self._estimate: Estimate | str = ""  # or why there is none
        self._log = ""  # the digest of the one that it was fitted on

    def fit(self, log: Any) -> Self:
        """Learn afresh from a log, and estimate the result on episodes that were held out.

        Args:
            log: A dict or a frame with the names of `replay`'s arguments, a path, or a Minari data set.
        """
        episodes = Episodes.read(columns_of(log), self.problem)
        episodes.horizon(self.gamma)
        random = np.random.default_rng(self.seed)
        kept, held = episodes.split(self.holdout, self.gamma, random)
        greedy = self._learn_from(kept, random)
        self._greedy, self._estimate = greedy, self._judge(greedy, held, len(episodes.firsts))
        self._log = episodes.digest()
        return self

    def learn(self, *args: Any, **options: Any) -> History:
        """Refuses, since this method never drives an environment."""
        raise ValueError("FittedQ learns from a log: call fit(log). td.record makes one from an environment.")

    @property
    def estimate_(self) -> Estimate:
        """What this policy is worth, by the episodes that were held out and played no part in choosing it."""
        self._fitted()
        if isinstance(self._estimate, str):
            raise ValueError(f"There is no estimate. {self._estimate}")
        return self._estimate

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The best allowed action that the log shows well enough. Repeatable, and changes nothing."""
        state = self._space.encode(observation)
        allowed = mask_at(self.problem, state, mask, required=self.mask_actions)
        chances = self._fitted().chances(np.array([state]), allowed if len(allowed) else True)
        return self._actions.decode(int(chances.argmax()))

    def policy(self, explore: bool = False, masks: Bools | None = None) -> Any:
        """What `act` does, as `[states, actions]` probabilities or, if there can be no table, as a function.

        The table keeps within `masks`, or the environment's known masks. This method never explores.
        """
        greedy, allowed = self._snapshot(explore), None
        if isinstance(self._space, Finite) and self._space.size * self._actions.size <= TABLE_LIMIT:
            allowed = table_masks(self.problem, masks)
        return greedy if allowed is None else greedy.chances(np.arange(len(allowed)), allowed)

    def values(self, observations: Any) -> Floats:
        """`action_values` for many observations: `[rows, actions]`."""
        return self._fitted().values(self._space.encode_many(observations))

    def action_values(self, observation: Any) -> Floats:
        """Each action's fitted value, less its penalty, or -inf for one that is not trusted."""
        return np.asarray(self._fitted().values(np.array([self._space.encode(observation)]))[0])

    def value(self, observation: Any, mask: Any = None) -> float:
        """The best allowed action's cautious value, or -inf if the log shows none."""
        state = self._space.encode(observation)
        allowed = True if mask is None else mask_at(self.problem, state, mask, required=False)
        return float(self._fitted().values(np.array([state]), allowed).max())

    @property
    def q(self) -> Floats:
        """`action_values` for every state, read-only. A state that the log does not show has zeros."""
        if not isinstance(self._space, Finite):
            raise ValueError(f"There is no table of values for {self._space.space}. Use action_values.")
        size = self._space.size
        check_fits(f"A table of {size:,} states", 16 * size * self._actions.size, "Use action_values.")
        table = self._fitted().values(np.arange(size))
        return read_only(np.where(np.isfinite(table).any(axis=1, keepdims=True), table, 0.0))

    @property
    def v(self) -> Floats:
        """Each state's best value in `q`."""
        return read_only(self.q.max(axis=1))

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """What `td.evaluate` calls."""
        policy = self._snapshot(explore) if problem.masked else self.policy(explore)
        return Player(problem, policy=policy, seed=seed).learn(episodes=episodes, progress=progress)

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        read = self._space.encode_many(observations)
        allowed = masks_at(self.problem, read, masks, [self._actions.size], required=self.mask_actions)
        chances = self._fitted().chances(read, allowed if allowed.shape[1] else True)
        return self._actions.decode_many(chances.argmax(axis=1))

    def _add_policy(self, graph: PolicyGraph) -> None:
        add_policy(graph, self._fitted())

    def _snapshot(self, explore: bool) -> Greedy:
        checks.flag("explore", explore)
        return self._fitted()

    def _fitted(self) -> Greedy:
        if self._greedy is None:
            raise ValueError("This FittedQ has learned nothing yet: call fit(log) first")
        return self._greedy

    def _unseen(self, log: Episodes) -> Episodes:
        """The part of a log that can judge this policy fairly: of its own log, only what was held out."""
        if log.digest() != self._log or log.disorder:
            return log
        _, held = log.split(self.holdout, self.gamma, np.random.default_rng(self.seed))
        if not len(held):
            raise ValueError(
                "This policy was chosen on all of this log, which would flatter it. Estimate it on another "
                "log, or fit it with a larger holdout."
            )
        return held

    def _learn_from(self, log: Episodes, random: np.random.Generator) -> Greedy:
        q: TableQ | FeatureQ
        if self._inputs is None:
            q = TableQ.fit(log, self.gamma, self.caution)
        else:
            q = FeatureQ.fit(
                log,
                self._inputs,
                gamma=self.gamma,
                caution=self.caution,
                bumps=self.features is None,
                trees=self.model == "trees",
                rounds=self.iterations,
                random=random,
            )
        taken = np.bincount(log.actions, minlength=self._actions.size)
        return Greedy(q, self._inputs, taken, self.caution, self.problem)

    def _judge(self, greedy: Greedy, held: Episodes, total: int) -> Estimate | str:
        """The estimate, or the reason that there can be none."""
        if held.disorder:
            return held.disorder
        if not len(held):
            return f"holdout={self.holdout} of {total:,} episodes leaves none to judge the policy by."
        if self.gamma == 1 and not held.terminated.any():
            return "None of the episodes that were held out terminates, and gamma is 1."
        features = None if self._inputs is None or self.model == "trees" else self.features
        return estimate_from(held, greedy, self.problem, self.gamma, features, self._options["seed"])

    def _state(self) -> dict[str, Any]:
        if self._greedy is None:
            return {}
        estimate = self._estimate if isinstance(self._estimate, str) else asdict(self._estimate)
        q, taken = asdict(self._greedy.q), self._greedy.taken
        return {"q": q, "taken": taken, "estimate": estimate, "log": self._log}

    def _resume(self, state: dict[str, Any], version: int) -> None:
        if state:
            taken = checks.shaped("The saved actions", state["taken"], (self._actions.size,))
            self._greedy = Greedy(
                revived(state["q"], self._inputs), self._inputs, taken, self.caution, self.problem
            )
            estimate, self._log = state["estimate"], state["log"]
            self._estimate = estimate if isinstance(estimate, str) else Estimate(**estimate)
