"""The fingerprints of a sweep's environment."""

import types
from typing import Any

import gymnasium

from tdkit.core.fingerprints import UnseenError, fingerprint, of_everything
from tdkit.core.fingerprints.definitions import contents, named
from tdkit.core.origin import is_built_in
from tdkit.envs.instances import settings
from tdkit.envs.known import layers, transparent
from tdkit.envs.problem import Problem


def of_problem(problem: Problem) -> str:
    """By its class and how it was made, as every release computes it. `of_contents` looks further."""
    recipe, twin = problem.recipe(), problem.twin()
    *wrappers, inner = layers(problem.env)
    made = vars(inner) if inner.spec is None else [inner.spec.id, inner.spec.kwargs]
    if recipe is not None and problem.known_model() is not None:
        as_registered = recipe["kind"] == "id" and named(type(inner))
        # A twin draws other random numbers than the environment does.
        return fingerprint([made if as_registered else problem.model().plain(), twin is None])
    outside = [] if recipe else [_wrapper(wrapper) for wrapper in wrappers]
    maker = getattr(inner.spec, "entry_point", None)
    if isinstance(maker, types.FunctionType):
        outside += contents(maker)
    return fingerprint([type(inner), made, outside, twin and _constants(twin)])


def _constants(twin: Any) -> list[Any]:
    return [getattr(twin, field.name) for field in twin._fields if field.final]


def _wrapper(wrapper: Any) -> list[Any]:
    if isinstance(wrapper, gymnasium.utils.RecordConstructorArgs) and named(type(wrapper)):
        return [type(wrapper), getattr(wrapper, "_saved_kwargs", None)]
    return [type(wrapper), {name: value for name, value in vars(wrapper).items() if name != "env"}]


def of_contents(problem: Problem, with_state: bool = False) -> str:
    """By the attributes of the environment and its wrappers. Raises UnseenError.

    Those that `reset` writes count only `with_state`.
    Where each run makes its own, an attribute that cannot be read, or that differs each time, is known by the
    id's options or by the function that makes it.
    """
    twin, examined = problem.twin(), problem.examined
    if twin is not None and is_built_in(type(twin)):
        return ""  # its table or its constants are all that the runs use, and `of_problem` has those
    digests = _attribute_digests(problem.env, with_state)
    if problem.remakeable and twin is None:
        with Problem(examined.id or examined.maker) as second:
            again = _attribute_digests(second.env, with_state)
        steady = {key: digest for key, digest in digests.items() if digest == again.get(key)}
    else:
        steady = digests
    unseen = [digest for digest in digests.values() if isinstance(digest, UnseenError)]
    if unseen and not problem.remakeable:
        raise unseen[0]
    seen = {key: digest for key, digest in steady.items() if isinstance(digest, str)}
    maker = None if len(seen) == len(digests) else examined.maker or problem.env.unwrapped.spec.kwargs
    return of_everything([seen, maker, twin])


def _attribute_digests(env: Any, with_state: bool) -> dict[str, str | UnseenError]:
    stack = layers(env)
    digests: dict[str, str | UnseenError] = {}
    for depth, layer in enumerate([stack[-1]] if transparent(env) else reversed(stack)):
        state = frozenset() if with_state else settings.state_of(type(layer))
        held = {name: value for name, value in settings.attributes(layer).items() if name not in state}
        for name, value in ({"class": type(layer)} | held).items():
            try:
                digests[f"{depth} {name}"] = of_everything(value, outside=stack)
            except UnseenError as error:
                digests[f"{depth} {name}"] = error
    return digests
