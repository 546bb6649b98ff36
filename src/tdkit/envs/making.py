"""Makes an environment from its Gymnasium id, and sets its time limit."""

import warnings
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from tdkit.core import checks
from tdkit.envs.known import layers, time_limit


def make(id: str, **options: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, except that a wrong id or option raises a ValueError that says what to use."""
    try:
        with warnings.catch_warnings():
            # Either the version still works and was asked for by name, or the error below says so.
            warnings.filterwarnings("ignore", ".*is out of date")
            return gymnasium.make(id, **options)
    except gymnasium.error.DeprecatedEnv as error:
        raise ValueError(f"{id!r} is no longer available. {error}") from None
    except gymnasium.error.UnregisteredEnv:
        hint = checks.suggestion(id, gymnasium.registry) or checks.suggestion(
            f"tdkit/{id}", gymnasium.registry
        )
        raise ValueError(
            f"There is no environment {id!r}.{hint} `tdkit list` shows the ids. "
            "For one from another package, import it first or write 'package:Id'."
        ) from None
    except (gymnasium.error.Error, ImportError) as error:
        raise ValueError(f"Cannot make {id!r}: {error}") from None
    except (TypeError, ValueError, LookupError, AssertionError, AttributeError) as error:
        given = [f"{key}={checks.show.repr(value)}" for key, value in options.items() if value is not None]
        if not given:
            raise
        cause = error.__cause__ or error
        reason = f"{cause} is not known" if isinstance(cause, KeyError) else cause
        raise ValueError(f"Cannot make {id!r} with {', '.join(given)}: {reason}") from None


def with_limit(env: Any, limit: int | None) -> Any:
    """A copy of tdkit's own, with `limit` in place of its time limit. The copy may be altered."""
    if limit is None or limit == time_limit(env):
        return env
    holder = gymnasium.Wrapper(env)
    for layer in layers(holder)[:-1]:
        if isinstance(layer.env, TimeLimit):
            layer.env = TimeLimit(layer.env.env, limit)
            return holder.env
    return TimeLimit(env, limit)
