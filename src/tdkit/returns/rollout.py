"""Checks a rollout's arrays, flattens them for the compiled loops, and gives results the caller's type."""

import sys
from typing import Any, TypeAlias

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.returns import loops

Rate: TypeAlias = tuple[Any, Array | None]  # γ or λ: a number, and an array that overrides it
CHUNK = 2**25  # elements between chances to interrupt
_compiled: dict[tuple[Any, ...], Any] = {}


class RolloutArrays:
    """`numbers` are the arrays whose type and dtype the result takes; `rewards` is among them."""

    def __init__(self, terminated: Any, truncated: Any, gamma: Any, **numbers: Any) -> None:
        self._tensor: Any = None
        arrays = [checks.numeric(name, self._plain(value), None) for name, value in numbers.items()]
        self._like = self._tensor
        self.shape = arrays[0].shape
        if not self.shape:
            raise ValueError("rewards must be an array with time along axis 0, not a single number")
        floats = {array.dtype for array in arrays if array.dtype.kind == "f"} or {np.dtype(float)}
        self._result_dtype = max(floats)
        self.dtype = np.float32 if self._result_dtype.itemsize <= 4 else np.float64
        self.arrays = {
            name: self._flat(name, array).astype(self.dtype, copy=False)
            for name, array in zip(numbers, arrays, strict=True)
        }
        self.size = arrays[0].size
        self.width = self.size // self.shape[0] if self.size else 1
        self.terminated = self._flags("terminated", terminated)
        self.truncated = self._flags("truncated", truncated)
        self.gamma = self.rate("gamma", gamma)

    def _plain(self, value: Any) -> Any:
        torch = sys.modules.get("torch")  # whoever has a tensor has imported it
        if torch is None or not isinstance(value, torch.Tensor):
            return value
        if self._tensor is None or (value.is_floating_point() and not self._tensor.is_floating_point()):
            self._tensor = value
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)

    def _flat(self, name: str, array: Array) -> Array:
        if array.shape != self.shape:
            raise ValueError(
                f"{name} must have the shape of rewards, {self.shape}, not {array.shape}. "
                "Nothing is broadcast: give one entry for each reward"
            )
        return array.ravel()

    def _flags(self, name: str, value: Any) -> Array:
        if value is None:
            return np.zeros(self.size, np.uint8)
        return self._flat(name, checks.flags(name, self._plain(value))).view(np.uint8)

    def rate(self, name: str, value: Any) -> Rate:
        if type(value) is float and 0 <= value <= 1:
            return self.dtype(value), None
        value = self._plain(value)
        if np.ndim(value) == 0:
            value = value.item() if isinstance(value, np.ndarray) else value
            return self.dtype(checks.number(name, value, 0, 1)), None
        array = checks.numeric(name, value, self.dtype)
        checks.require(name, array, (array >= 0) & (array <= 1), "from 0 to 1")
        return self.dtype(1), self._flat(name, array)

    def scaled(self, lam: Any, factors: Array) -> Rate:
        """The rate λ times a factor for each row."""
        number, array = self.rate("lam", lam)
        return number, factors * (number if array is None else array)

    def backward(self, rewards: Array, values: Array | None, next_values: Array, lam: Rate) -> Array:
        """The λ-weighted sum of TD errors or, without `values`, the λ-return."""
        out = np.empty(self.size, self.dtype)
        inputs = rewards, values, next_values, self.terminated, self.truncated, *self.gamma, *lam
        kind = self.dtype, values is None, self.gamma[1] is None, lam[1] is None
        if kind not in _compiled:  # looking the kernel up by its arguments would take a third of a small call
            _compiled[kind] = loops.backward.bind(like=(out, *inputs, 0, 0, 0))
        rows = CHUNK // self.width + 1
        for stop in range(self.size // self.width, 0, -rows):
            _compiled[kind](out, *inputs, self.width, max(stop - rows, 0), stop)
        return out

    def result(self, flat: Array) -> Any:
        array = flat.reshape(self.shape).astype(self._result_dtype, copy=False)
        if self._like is None:
            return array
        torch = sys.modules["torch"]
        narrow = self._like.dtype == torch.bfloat16
        return torch.from_numpy(array).to(self._like.device, torch.bfloat16 if narrow else None)
