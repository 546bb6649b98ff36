"""Options that several methods share. A class takes one with a line such as `lam: float = shared.lam()`."""

from functools import partial
from typing import Any

from tdkit.core import checks
from tdkit.core.options import count, fraction, one_of, option
from tdkit.learners.learner import Learner
from tdkit.neural.network import checked_network

FEW_STEPS = 100_000
"""The `usual_steps` of the methods that plan or replay."""

_MOST_EXTRA = 100_000  # updates a step. Ctrl-C waits for the step.
_extra_updates = partial(checks.integer, low=0, high=_MOST_EXTRA)


def lam(default: float = 0.0) -> Any:
    return option(default=default, help="λ: how far back credit reaches, from 0 to 1.", check=fraction)


def trace() -> Any:
    return option(
        default="accumulating",
        help="accumulating, replacing, or dutch (true online).",
        check=one_of("accumulating", "replacing", "dutch"),
    )


def update() -> Any:
    return option(
        default="step",
        help="step, or episode: sum the increments and apply them at its end.",
        check=one_of("step", "episode"),
    )


def network(default: tuple[int, ...] | None = None) -> Any:
    return option(
        default=default, help="Hidden sizes, such as (64, 64), or a torch module.", check=checked_network
    )


def beta(default: float | None) -> Any:
    return option(
        default=default, help="The step size of the secondary weights or the average reward.", changeable=True
    )


def backups(default: int) -> Any:
    return option(default=default, help="Updates from the model after each step.", check=_extra_updates)


def buffer() -> Any:
    return option(
        default=None, help="Keep this many steps to replay: 100,000 if only replays is given.", check=count
    )


def replays() -> Any:
    """With `buffer`, what `kit.replaying` reads. Either one turns replay on."""
    return option(
        default=None,
        help="Old steps to learn from after each new one: 32 if only buffer is given.",
        check=_extra_updates,
    )


class MultiStep(Learner):
    """Gives a method the options that `kit.bootstrapping` reads: `lam`, `trace` and `n`.

    A "replacing" trace is for binary features, and leaves other actions' traces alone. `n` does not go with
    `lam` or `trace`, nor "dutch" with `update="episode"` or `VisitCount`.
    """

    lam: float = lam()
    trace: str = trace()
    n: int = option(default=1, help="Learn from n-step returns, instead of with lam.", check=count)
