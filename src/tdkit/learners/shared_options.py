"""Options that several methods share."""

from tdkit.core.options import count, fraction, one_of, option
from tdkit.learners.learner import Learner


class WithLambda(Learner):
    lam: float = option(default=0.0, help="λ: how far back credit reaches, from 0 to 1.", check=fraction)


class WithTraces(WithLambda):
    trace: str = option(
        default="accumulating",
        help="accumulating, replacing, or dutch (true online).",
        check=one_of("accumulating", "replacing", "dutch"),
    )


class MultiStep(WithTraces):
    n: int = option(default=1, help="Learn from n-step returns, instead of with lam.", check=count)


class WithUpdate(Learner):
    update: str = option(
        default="step",
        help="step, or episode: sum the increments and apply them at its end.",
        check=one_of("step", "episode"),
    )
