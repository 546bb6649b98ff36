"""A user's module as a `Network`. A part that holds one makes the engine's kernels run as plain Python."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdkit.core.arrays import Floats
from tdkit.neural import traces
from tdkit.neural.modules import Wrapped, put_arrays, steady, to_array
from tdkit.neural.network import Network


class Tensors:
    """The module's parameters stay where they are, so its owner can go on using it in any way."""

    def __init__(self, module: Wrapped, defer: bool) -> None:
        self.module, self.w = module, module.parameters
        self.g, self.z = traces.zeros(self.w), traces.zeros(self.w)
        self.pending = traces.zeros(self.w) if defer else []
        self.outputs: Any = None  # of the latest pass, with its graph

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"outputs": None}  # a graph cannot be copied

    def saved(self) -> list[Tensor]:
        return [*self.module.tensors(), *self.z, *self.pending]


class TorchNetwork(Network):
    tensors: Tensors
    marks: int = 0

    def forward(self, inputs: Floats) -> Floats:
        tensors = self.tensors
        with steady():
            tensors.outputs = outputs = tensors.module(inputs)
        return np.array(outputs.tolist()[0])

    def predict(self, table: Floats) -> Floats:
        with steady(), torch.no_grad():
            return to_array(self.tensors.module(table))

    def backward(self, marks: Floats) -> None:
        tensors = self.tensors
        outputs, slopes = tensors.outputs, marks.tolist() + [0.0] * (tensors.module.outputs - len(marks))
        with steady():
            marked = outputs if slopes == [1.0] else outputs @ outputs.new_tensor(slopes)
            gradients = torch.autograd.grad(marked, tensors.w, materialize_grads=True)
        tensors.g = [gradient.to_dense() if gradient.is_sparse else gradient for gradient in gradients]

    def mark(self, decay: float, amount: float) -> None:
        self.marks += 1
        with steady():
            traces.mark(self.tensors.z, float(decay), float(amount), self.tensors.g, self.marks)

    def move(self, along_trace: bool, amount: float) -> None:
        tensors = self.tensors
        with steady():
            traces.add(tensors.pending or tensors.w, float(amount), tensors.z if along_trace else tensors.g)

    def commit(self, share: float) -> None:
        if pending := self.tensors.pending:
            with steady():
                traces.add(self.tensors.w, share, pending)
                torch._foreach_zero_(pending)

    def squares(self) -> tuple[float, float]:
        with steady():
            return traces.square(self.tensors.g), traces.square(self.tensors.z)

    def along(self) -> float:
        with steady():
            return sum(float((z * g).sum()) for z, g in zip(self.tensors.z, self.tensors.g, strict=True))

    def read(self) -> Floats:
        return np.concatenate([to_array(tensor).ravel() for tensor in self.tensors.w], dtype=float)

    def write(self, weights: Floats) -> None:
        w = self.tensors.w
        pieces = np.split(weights, np.cumsum([tensor.numel() for tensor in w])[:-1])
        put_arrays(w, [piece.reshape(tensor.shape) for piece, tensor in zip(pieces, w, strict=True)])
