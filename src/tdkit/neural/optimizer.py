"""`td.neural.TDLambda`."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from tdkit.core import checks
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.errors import DivergenceError
from tdkit.core.migrations import VERSION
from tdkit.neural import traces
from tdkit.neural.bounded import Bounded


class TDLambda(torch.optim.Optimizer):
    """TD(λ) for a loop of your own (Sutton 1988), on any prediction P that has a gradient.

        z = γλ z + ∇P,    w += α δ z

    Call `update(prediction, target)` at each step, and `reset()` when an episode ends.

    Args:
        params: As for any optimiser. A group may set its own `alpha` (or `lr`), `gamma` and `lam`.
        alpha: A number, or "auto" for a step that cannot overshoot. Each group keeps it as `lr`, where
            torch's schedulers find it. For "auto", `lr` is a factor that starts at 1.

    >>> import torch
    >>> weight = torch.zeros(1, requires_grad=True)
    >>> optimizer = td.neural.TDLambda([weight], alpha=0.5, gamma=1.0, lam=0.8)
    >>> optimizer.update(2 * weight, target=1.0), weight.item()
    (1.0, 1.0)
    """

    def __init__(
        self, params: Iterable[Any], alpha: float | str = "auto", *, gamma: float = 0.99, lam: float = 0.0
    ) -> None:
        self._bound = Bounded(0.0)
        super().__init__(params, _checked({"lr": alpha, "gamma": gamma, "lam": lam}) | {"marks": 0})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            param_group = _checked(
                {"lr" if key == "alpha" else key: value for key, value in param_group.items()}
            )
        super().add_param_group(param_group)

    def update(self, prediction: Tensor, target: Any) -> float:
        """Move `prediction`, and those before it, toward `target`. Return the TD error.

        Args:
            prediction: One number, computed from the parameters as they are now.
            target: r + γ P(next), or r alone at the end. No gradient flows through it.
        """
        if not (isinstance(prediction, Tensor) and prediction.numel() == 1 and prediction.requires_grad):
            given = checks.show.repr(prediction)
            raise ValueError(f"prediction must be a tensor of one number that has a gradient, not {given}")
        error = _number("target", target) - prediction.item()
        _require_finite(error)
        self.zero_grad()
        learning = [p for group in self.param_groups for p in group["params"] if p.requires_grad]
        prediction.backward(inputs=learning)  # type: ignore[no-untyped-call]
        self.step(error)
        return error

    def step(self, td_error: Any) -> None:  # type: ignore[override]
        """`update` in two halves: first call `prediction.backward()`, on the prediction and not on a loss.

        The gradients are cleared, so that they cannot be counted twice.
        """
        error = _require_finite(_number("td_error", td_error))
        if all(p.grad is None for group in self.param_groups for p in group["params"]):
            raise ValueError("There are no gradients: call prediction.backward() before each step(td_error)")
        groups = [(group, *self._tensors(group)) for group in self.param_groups]
        groups = [entry for entry in groups if entry[1]]
        squares = [_require_finite(traces.square(gradients)) for _, _, gradients, _ in groups]
        gradient = trace = 0.0
        for (group, _, gradients, z), square in zip(groups, squares, strict=True):
            group["marks"] += 1
            traces.mark(z, group["gamma"] * group["lam"], 1.0, gradients, group["marks"])
            if group["auto"]:
                gradient, trace = gradient + square, trace + traces.square(z)
        rate = self._bound.rate(gradient, trace)
        for group, w, _, z in groups:
            traces.add(w, float(group["lr"]) * (rate if group["auto"] else 1.0) * error, z)
            for parameter in w:
                parameter.grad = None

    def reset(self) -> None:
        """Clear the trace. Call it when an episode ends, whether it terminated or was truncated."""
        for state in filter(None, self.state.values()):  # merely reading an entry leaves an empty one
            state["trace"].zero_()

    def _tensors(self, group: dict[str, Any]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """A parameter that this prediction did not use still has a trace, and so still learns."""
        w = [parameter for parameter in group["params"] if parameter.requires_grad]
        for parameter in w:
            if not self.state[parameter]:
                (self.state[parameter]["trace"],) = traces.zeros([parameter])
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in w]
        return w, gradients, [self.state[parameter]["trace"] for parameter in w]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"bound": get_state(self._bound), "version": VERSION}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        put_state(self._bound, state_dict["bound"], state_dict.get("version", 1))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_bound": self._bound}


def _checked(group: dict[str, Any]) -> dict[str, Any]:
    group = group | {
        name: checks.number(name, group[name], 0, 1) for name in ("gamma", "lam") if name in group
    }
    if "lr" not in group:
        return group
    if isinstance(group["lr"], str):
        return group | {"lr": 1.0, "auto": bool(checks.choice("alpha", group["lr"], ["auto"]))}
    return group | {"lr": checks.number("alpha", group["lr"], 0), "auto": False}


def _number(name: str, value: Any) -> float:
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    return value if isinstance(value, float) else checks.number(name, value)


def _require_finite(value: float) -> float:
    if not math.isfinite(value):
        raise DivergenceError(
            f"The TD error or its gradient is {value}, so no step was taken. Check the inputs and rewards, "
            "or try a smaller alpha or alpha='auto'."
        )
    return value
