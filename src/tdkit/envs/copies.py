"""A second environment that is the same problem as the first, where there is one."""

from functools import partial

from tdkit.envs import wrapper_state
from tdkit.envs.instances import settings
from tdkit.envs.instances.examined import Examined, Owner, examine
from tdkit.envs.instances.packing import can_pack, close_copy, pack
from tdkit.envs.making import with_limit
from tdkit.envs.problem import Problem


def copy_of(problem: Problem, max_episode_steps: int | None = None) -> Problem | None:
    """The same problem with an environment of its own, or None if no such copy can be trusted.

    One from an id or a function is made again, if the new one's attributes match. Any other is copied
    attribute by attribute, unless it holds more than memory, such as a pipe. Close the copy when done.
    `max_episode_steps` is as for `Problem`.
    """
    original = problem.examined
    limit: int | None
    if problem.id is not None and max_episode_steps is not None:
        original, limit = original._replace(limit=max_episode_steps), max_episode_steps
    else:
        limit = min(filter(None, [problem.limit, max_episode_steps]), default=None)
    if original.pristine:
        copy: Examined | None = original
    elif original.facts.compiled and can_pack(original.given):
        copy = original._replace(pristine=True)  # the twin may be all that is needed
    elif problem.env is None:
        copy = None
    else:
        copy = _remade(original) or _copied(original)
    if copy is None:
        return None
    return Problem(copy, max_episode_steps=limit, mask_actions=problem.masked)


def _remade(original: Examined) -> Examined | None:
    if original.baseline is None or not (original.id or original.maker):
        return None
    new = examine(original.id or original.maker, original.limit)
    assert new.owner is not None
    inner = original.given.unwrapped
    if new.given.unwrapped is inner:  # the function hands out one environment, which is then the user's
        new.owner.close.detach()
        if original.owner:
            original.owner.close.detach()
        return None
    wanted = settings.without_unseen(settings.settings(inner, original.baseline))
    if settings.difference(wanted, new.given.unwrapped):
        new.owner.close()
        return None
    wrapper_state.restore(new.given, wrapper_state.of(original.given))
    return new


def _copied(original: Examined) -> Examined | None:
    try:
        env = pack(original.given).unpack()
    except ValueError:
        return None
    env = with_limit(env, original.limit)
    return original._replace(given=env, owner=Owner(partial(close_copy, env)))
