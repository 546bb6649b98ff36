"""What is checked before a user's twin may take its environment's place."""

import ast
import copy
import inspect
import math
import numbers
import textwrap
import warnings
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdkit.core import checks, fingerprints
from tdkit.core.compiler import mistakes
from tdkit.core.compiler.functions import Inline
from tdkit.core.compiler.parts import describe
from tdkit.core.errors import TwinError
from tdkit.core.origin import is_built_in
from tdkit.core.random import Random
from tdkit.envs.instances import packing, settings
from tdkit.envs.instances.examined import Examined
from tdkit.envs.spaces import Finite, Opaque
from tdkit.envs.twin import Twin
from tdkit.envs.twins import comparison
from tdkit.envs.twins.episodes import Episode, play_both

_QUICK_STEPS = 10_000  # take less time than compiling the twin does
_QUICK_SECONDS = 3.0  # for slow environments
_MOST_SHOWN = 3  # differences


class Verdict(NamedTuple):
    """How a twin that agrees with its environment may be used."""

    usable: bool = True
    limit: int | None = None
    """The environment's own time limit, where the twin leaves that to the caller."""


_verdicts: WeakKeyDictionary[type, dict[Any, Verdict]] = WeakKeyDictionary()


def vet(examined: Examined) -> Verdict:
    """The quick check, which is made once for each twin and environment. Raises if the twin is wrong."""
    twin = examined.new_twin() if examined.facts.twin else None
    if twin is None or is_built_in(type(twin)):
        return Verdict()
    inner = examined.given.unwrapped
    state = settings.state_of(type(inner))
    held = {name: digest for name, digest in settings.digests(inner).items() if name not in state}
    check_code(twin)
    key = type(inner), examined.limit, fingerprints.fingerprint([held, twin._values()])
    known = _verdicts.setdefault(type(twin), {})
    if key not in known:
        known[key] = _verdict(examined, copy.deepcopy(twin))  # twin() may hand out one that is in use
    return known[key]


def _verdict(examined: Examined, twin: Twin) -> Verdict:
    inner = examined.given.unwrapped
    if isinstance(examined.observations, Opaque) or isinstance(examined.actions, Opaque):
        return Verdict(usable=False)
    truncates = check_results(examined, twin)
    if is_built_in(type(inner).step) and not hasattr(inner, "model"):  # a TwinEnv steps this very twin
        return Verdict()
    pairs, limit = episodes_of(examined, twin, _QUICK_STEPS, 0, _QUICK_SECONDS), None
    theirs = [first for first, _ in pairs]
    if not truncates and (any(each.truncated for each in theirs) or _may_truncate(type(inner))):
        limit = comparison.fixed_limit(theirs)
        if limit is None:
            warnings.warn(
                f"{examined.name} can truncate its episodes and {type(twin).__name__} cannot, so the "
                "environment is stepped in Python, more slowly. Have the twin's step return `truncated` as a "
                "fourth value.",
                stacklevel=2,
            )
            return Verdict(usable=False)
        pairs = [(first, _cut(second, limit)) for first, second in pairs]
    refuse_differences(examined, twin, pairs)
    return Verdict(limit=limit)


def episodes_of(
    examined: Examined, twin: Twin, steps: int, seed: int, seconds: float = math.inf
) -> list[tuple[Episode, Episode]]:
    """Pairs of episodes from the twin and from a copy of the environment or, if it has none, from itself."""
    inner: Any = examined.given.unwrapped
    observations: Any = examined.observations
    actions: Any = examined.actions
    try:
        env = packing.pack(inner).unpack()
    except ValueError:
        env = inner
    return play_both(
        env, twin, observations, actions, steps=steps, seed=seed, limit=examined.limit, seconds=seconds
    )


def refuse_differences(examined: Examined, twin: Twin, pairs: list[tuple[Episode, Episode]]) -> None:
    """Raise TwinError if the episodes show that the twin is another problem."""
    observations: Any = examined.observations
    actions: Any = examined.actions
    if found := comparison.differences(pairs, observations, actions):
        listed = "".join(f"\n  - {each}" for each in found[:_MOST_SHOWN])
        raise TwinError(
            f"{type(twin).__name__} is not the same problem as {examined.name}. Under the same random "
            f"actions:{listed}\nCorrect the twin, or have twin() return None to learn in Python."
        )


def check_code(twin: Twin) -> None:
    """Refuse a twin that draws from any generator but the one that it is passed."""
    cls = type(twin)
    for name, value in twin._values().items():
        if isinstance(value, mistakes.GENERATORS):
            raise TypeError(
                f"{cls.__name__}.{name} is a generator that the learner's seed does not govern. Draw from "
                "the `random` that reset and step are passed."
            )
    reached = [cls.reset, cls.step, cls.explore, cls.write_mask]
    for function in (getattr(each, "function", each) for each in reached):
        if inspect.isfunction(function) and not is_built_in(function):
            mistakes.refuse_global_generators(function)
            called = [inspect.getattr_static(cls, name, None) for name in function.__code__.co_names]
            called += [value for _, value, _ in mistakes.globals_used(function) if isinstance(value, Inline)]
            reached += [each for each in called if callable(each) and each not in reached]


def check_results(examined: Examined, twin: Twin) -> bool:
    """Take one step as Python, and refuse results of the wrong form. Does the twin say when it truncates?"""
    cls, random = type(twin), Random()
    space: Any = examined.observations
    actions: Any = examined.actions

    def require_observation(method: Any, value: Any) -> None:
        if describe(value) == describe(space.blank()) and np.shape(value) == np.shape(space.blank()):
            return
        wanted = (
            "an int"
            if isinstance(space, Finite)
            else f"a flat float64 array of {space.size}, held in a field"
        )
        shown = checks.show.repr(value)
        raise mistakes.mistake(
            method, None, f"Its observation is {shown}.", f"Give each observation as {wanted}."
        )

    with np.errstate(all="ignore"):
        require_observation(cls.reset, twin.reset(random))
        action = actions.blank()
        if isinstance(actions, Finite):
            twin.write_mask(allowed := np.ones(actions.size, bool))
            action = int(allowed.argmax())
        result = twin.step(action, random)
    formed = isinstance(result, tuple) and len(result) in (3, 4) and isinstance(result[1], numbers.Real)
    if not formed or not all(isinstance(flag, numbers.Integral | np.bool_) for flag in result[2:]):
        raise mistakes.mistake(
            cls.step,
            None,
            f"It returned {checks.show.repr(result)}.",
            "Return the observation, the reward, `terminated` and perhaps `truncated`. There is no info.",
        )
    require_observation(cls.step, result[0])
    return len(result) == 4


def _cut(episode: Episode, limit: int) -> Episode:
    """As it would have been under a time limit."""
    steps = len(episode.rewards)
    if steps < limit or (steps == limit and episode.terminated):
        return episode
    observations, actions, rewards = (
        episode.observations[: limit + 1],
        episode.actions[:limit],
        episode.rewards[:limit],
    )
    return Episode(observations, actions, rewards, terminated=False, truncated=True)


def _may_truncate(cls: Any) -> bool:
    """Does its `step` return anything but False as `truncated`? Random actions may never last long enough."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls.step)))))
    except (OSError, SyntaxError, TypeError):
        return False
    results = [node.value for node in nodes if isinstance(node, ast.Return)]
    flags = [each.elts[3] for each in results if isinstance(each, ast.Tuple) and len(each.elts) == 5]
    return not all(_always_false(flag, nodes) for flag in flags)


def _always_false(value: ast.expr, nodes: list[ast.AST]) -> bool:
    if not isinstance(value, ast.Name):
        return isinstance(value, ast.Constant) and not value.value
    stores = [
        node
        for node in nodes
        if isinstance(node, ast.Name) and node.id == value.id and isinstance(node.ctx, ast.Store)
    ]
    falses = [node for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.value) == "False"]
    return all(any(store in each.targets for each in falses) for store in stores)
