"""PPO's options."""

from functools import partial
from typing import Any

from tdkit.core import checks
from tdkit.core.options import count, fraction, not_negative, option, positive
from tdkit.learners import batch_options
from tdkit.learners.method import Method


def _bonus(name: str, value: Any) -> Any:
    return checks.choice(name, value, ["auto"]) if isinstance(value, str) else not_negative(name, value)


class PPOOptions(Method):
    alpha: Any = batch_options.alpha()
    lam: float = option(default=0.95, help="λ: how far back credit reaches, from 0 to 1.", check=fraction)
    clip: float = option(
        default=0.2, help="ε: how far an update may move a probability's ratio.", check=positive
    )
    entropy: Any = option(
        default="auto", help="A bonus for keeping the policy random: a number or 'auto'.", check=_bonus
    )
    value_weight: float = option(
        default=0.5, help="Of the critic's squared error in the loss.", check=not_negative
    )
    max_grad_norm: float = option(default=0.5, help="Longer gradients are shortened to this.", check=positive)
    rollout_steps: int = option(
        default=1024, help="Steps between updates, over all environments.", check=count
    )
    epochs: int = option(default=10, help="Passes over each rollout.", check=count)
    batch_size: int = option(default=256, help="Steps in each gradient step.", check=count)
    num_envs: int | None = option(
        default=None,
        help="Copies of the environment that are stepped together.",
        check=partial(checks.integer, low=1, high=2**16),
    )
    normalize: bool = option(default=True, help="Standardise observations and values.", check=checks.flag)
    network: Any = batch_options.network()
    features: Any = option(default=None, help="One of td.features, or a function.")
    joint_actions: bool = option(
        default=False,
        help="Choose among all combinations of an action's dimensions, with one head.",
        check=checks.flag,
    )
    initial_value: float = option(default=0.0, help="Every value at the start.", check=checks.number)
    device: str | None = batch_options.device()
    threads: int = batch_options.threads()
