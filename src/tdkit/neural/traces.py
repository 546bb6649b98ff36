"""A trace of gradients, as one tensor for each parameter. Modules in learners and `TDLambda` share this."""

from collections.abc import Sequence

import torch
from torch import Tensor

_SWEEP = 64  # marks between sweeps for subnormal numbers, on which arithmetic is slow


def wide(parameter: Tensor) -> torch.dtype:
    """Half precision would lose the small terms of a sum."""
    return torch.promote_types(parameter.dtype, torch.float32)


def zeros(parameters: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(parameter, dtype=wide(parameter)) for parameter in parameters]


def mark(traces: list[Tensor], decay: float, amount: float, gradients: list[Tensor], count: int) -> None:
    """z = decay z + amount g, for the `count`th time."""
    if decay == 0:
        torch._foreach_zero_(traces)
    else:
        torch._foreach_mul_(traces, decay)
    if count % _SWEEP == 0:
        for trace in traces:
            trace.masked_fill_(trace.abs() < torch.finfo(trace.dtype).tiny ** 0.5, 0)
    add(traces, amount, gradients)


def add(targets: list[Tensor], amount: float, sources: list[Tensor]) -> None:
    with torch.no_grad():
        if abs(amount) < 1e38:
            torch._foreach_add_(targets, sources, alpha=amount)
        else:  # torch refuses a factor that overflows, and we want divergence to show in the weights
            torch._foreach_add_(targets, [source * amount for source in sources])


def square(tensors: list[Tensor]) -> float:
    """‖·‖²"""
    return sum(norm * norm for norm in map(float, torch._foreach_norm(tensors)))
