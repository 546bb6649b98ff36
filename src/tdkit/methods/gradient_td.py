"""Gradient-TD methods: TDRC, TDC and GTD2."""

from typing import Any, Final

from tdkit.core.options import not_negative, one_of, option
from tdkit.engine.clock import Timed
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import Bootstrapping, StateValue
from tdkit.engine.weights.dense import DenseWeights
from tdkit.engine.weights.sparse import SparseWeights
from tdkit.learners import shared_options as shared
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction

__all__ = ["GradientTD"]


class Corrected(Bootstrapping):
    """h is `scale` times `secondary`, and z·h and z·z are carried along: no step visits all features."""

    secondary: DenseWeights | SparseWeights
    beta: Timed
    beta_is_alpha: Final[bool]
    lam: Final[float]
    regularization: Final[float]
    gtd2: Final[bool]
    scale: float = 1.0
    z_h: float = 0.0
    z_z: float = 0.0

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        w, h, x, ratio = self.weights, self.secondary, now.x, now.ratio
        error, decay = self.td_error(now, reward, terminated, after), ratio * self.gamma * self.lam
        alpha = self.step_size.whole(w, x, 0, decay, ratio)
        beta = alpha if self.beta_is_alpha else self.beta.now()
        h_x, old_z_x = self.scale * h.value(x, 0), w.trace_at(x, 0)
        z_h = decay * self.z_h + ratio * h_x

        w.credit(x, 0, decay, ratio, 0.0 if self.gtd2 else alpha * error)
        if self.gtd2:
            w.add(x, 0, alpha * ratio * h_x)
        if not terminated:
            w.add(after.x, 0, -alpha * self.gamma * (1.0 - self.lam) * z_h)

        kept = 1.0 - beta * self.regularization
        self.scale *= kept
        if not 1e-100 < abs(self.scale) < 1e50:
            h.shrink(self.scale)
            self.scale = 1.0
        h.credit(x, 0, decay, ratio, beta * error / self.scale)
        h.add(x, 0, -beta * ratio * h_x / self.scale)

        z_x = w.trace_at(x, 0)
        self.z_z = decay * (decay * self.z_z + ratio * old_z_x) + ratio * z_x
        self.z_h = kept * z_h + beta * (error * self.z_z - ratio * h_x * z_x)
        return error

    def catch_up(self, terminated: bool, last: Moment) -> float:
        self.secondary.forget()
        self.z_h = self.z_z = 0.0
        return 0.0


class GradientTD(Prediction):
    """Off-policy prediction that converges where TD can diverge (Sutton et al. 2009; Ghiassian et al. 2020).

    Secondary weights h learn the expected TD error. With z = ρ (γλ z + x):

        TDC, TDRC:  w += α (δ z - γ (1 - λ) (z·h) x')
        GTD2:       w += α (ρ (h·x) x - γ (1 - λ) (z·h) x')
        all:        h += β (δ z - ρ (h·x) x),    and for TDRC also    - β regularization h

    >>> baird = gymnasium.make("tdkit/Baird-v0").unwrapped
    >>> setting = dict(policy=baird.policy, behavior=baird.behavior, initial_value=baird.initial_weights)
    >>> features = td.features.Table(baird.features)
    >>> critic = td.GradientTD(baird, method="tdc", features=features, seed=0, **setting)
    >>> history = critic.learn(steps=100_000)
    >>> bool(abs(critic.v).max() < 3)  # they start at up to 12, and td.TD's grow without limit
    True
    """

    lam: float = shared.lam()
    method: str = option(default="tdrc", help="tdrc, tdc or gtd2.", check=one_of("tdrc", "tdc", "gtd2"))
    beta: Any = shared.beta(None)
    regularization: float = option(
        default=1.0, help="How strongly TDRC pulls the secondary weights to 0.", check=not_negative
    )

    def rule(self, kit: Kit) -> Rule:
        if self.method != "tdrc" and self.regularization != 1:
            raise ValueError(f"regularization belongs to method='tdrc', not to {self.method!r}")
        traced, same = self.lam > 0, kit.options["beta"] is None
        return Corrected(
            weights=kit.weights(traced=traced),
            target=StateValue(),
            step_size=kit.step_size(by_visits=False),
            gamma=self.gamma,
            needs_action=False,
            secondary=kit.linear(1, traced),
            beta=Timed(kit.clock, 0.0, 0.0) if same else kit.setting("beta"),
            beta_is_alpha=same,
            lam=self.lam,
            regularization=self.regularization if self.method == "tdrc" else 0.0,
            gtd2=self.method == "gtd2",
        )
