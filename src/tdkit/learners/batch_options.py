"""Options of the methods whose networks learn from batches, to be taken as those of `shared_options` are."""

from functools import partial
from typing import Any

from tdkit.core import checks
from tdkit.core.options import option
from tdkit.engine.clock import Clock, timed
from tdkit.learners.kit import MOST_ALPHA
from tdkit.neural.minibatch.choice import checked_batch_network
from tdkit.schedules import Swift, VisitCount


def _step_size(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.choice(name, value, ["auto"])
    if isinstance(value, VisitCount | Swift):
        raise ValueError(f"{name}={value!r} is not for networks: pass a number, a schedule or 'auto'")
    timed(name, value, Clock(), MOST_ALPHA)
    return value


def alpha() -> Any:
    return option(
        default="auto",
        help="Adam's step size: a number, a schedule or 'auto'.",
        check=_step_size,
        changeable=True,
    )


def network() -> Any:
    return option(
        default=(64, 64),
        help="Hidden sizes, such as (64, 64), a torch module, or cnn, which is the default for images.",
        check=checked_batch_network,
    )


def device() -> Any:
    return option(default=None, help="Where torch works, such as cuda.", check=lambda _, device: str(device))


def threads() -> Any:
    return option(
        default=1,
        help="For torch. The result depends on it.",
        check=partial(checks.integer, low=1, high=1024),
    )
