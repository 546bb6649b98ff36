"""An environment's own `reset` and `step`, with a clear error if it follows the API from before Gymnasium."""

import re
from typing import Any

_BRIDGE = "To use it as it is, wrap it with the package shimmy, as in shimmy.GymV21CompatibilityV0(env=env)."


def reset(env: Any, seed: int | None) -> tuple[Any, Any]:
    """`env.reset(seed=seed)`: the observation and `info`."""
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if re.search("unexpected keyword argument '(seed|options)'", str(error)):
            raise _old_api(env, "its reset does not take seed= and options=") from None
        raise
    except (ValueError, AssertionError) as error:  # from a wrapper, which expects a pair
        if "values to unpack (expected 2" in str(error) or "env.reset()" in str(error):
            raise _old_api(env, "its reset returns the observation alone") from error
        raise
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
        raise _old_api(env, "its reset returns the observation alone")
    return result[0], result[1] or {}


def step(env: Any, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    """`env.step(action)`: the observation, the reward, `terminated`, `truncated` and `info`."""
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:
        if "expected 5, got 4" in str(error):  # here, or in a wrapper
            raise _old_api(env, "its step returns four values") from None
        raise
    return observation, reward, terminated, truncated, info


def refuse_old_gym(value: Any) -> None:
    """Raise if this environment or space comes from the package `gym`."""
    if any(cls.__module__.split(".")[0] == "gym" for cls in type(value).__mro__):
        raise TypeError(
            f"{type(value).__name__} comes from the package gym, whose old API tdkit does not take. Import "
            f"gymnasium in its place. {_BRIDGE}"
        )


def _old_api(env: Any, symptom: str) -> ValueError:
    return ValueError(
        f"{type(env.unwrapped).__name__} follows the old Gym API: {symptom}. In Gymnasium, "
        "reset(*, seed=None, options=None) returns (observation, info), and step returns "
        f"(observation, reward, terminated, truncated, info). {_BRIDGE}"
    )
