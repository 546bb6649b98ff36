"""A torch module as a `BatchNetwork`. A part that holds one makes its kernels run as plain Python."""

import copy
from typing import Any, Final, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.neural.minibatch.adam import BETA1, BETA2, checked_steps
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.modules import Wrapped, put_arrays, to_array


class Training:
    """The module's parameters stay where they are, and gather their gradient in `grad`.

    `owned` are those that this network steps. It leaves any that it shares to the network that came first.
    """

    def __init__(self, module: Wrapped, owned: list[Tensor], epsilon: float) -> None:
        self.module, self.owned, self.epsilon = module, owned, epsilon
        self.means = [torch.zeros_like(parameter) for parameter in owned]
        self.squares = [torch.zeros_like(parameter) for parameter in owned]
        self.counts = [torch.zeros((), dtype=torch.float32, device=parameter.device) for parameter in owned]
        self.graph: Any = None  # the inputs and outputs of the latest `forward`
        self.clear()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"graph": None}  # a graph cannot be copied

    def gradients(self) -> list[Tensor]:
        """Dense, and laid out as the parameters are: fused Adam pairs entries by their place in memory."""
        for parameter in self.owned:
            gradient = parameter.grad
            if gradient is None:
                parameter.grad = torch.zeros_like(parameter)
            elif gradient.is_sparse or gradient.stride() != parameter.stride():
                parameter.grad = torch.empty_like(parameter).copy_(gradient.to_dense())
        return [parameter.grad for parameter in self.owned]  # type: ignore[misc]

    def clear(self) -> None:
        for parameter in self.owned:
            parameter.grad = None


class ModuleNetwork(BatchNetwork):
    """Use it within `modules.steady`. Of a module with more outputs than `outputs`, the first are used."""

    training: Training
    wants_input_slopes: Final[bool]  # they cost a module time, so only those that need them ask
    steps: int = 0

    def forward(self, inputs: Array) -> Array:
        module = self.training.module
        given = module.tensor(inputs.reshape(-1, *module.shape)).requires_grad_(self.wants_input_slopes)
        outputs = self._apply(given)
        self.training.graph = given, outputs
        return _table(outputs.detach())

    def predict(self, inputs: Array) -> Array:
        module = self.training.module
        with torch.no_grad():
            return _table(self._apply(module.tensor(inputs.reshape(-1, *module.shape))))

    def _apply(self, inputs: Tensor) -> Tensor:
        module = self.training.module.module
        if module.training:
            module.eval()
        outputs: Tensor = module(inputs)
        if outputs.shape[1:] == (self.outputs,):
            return outputs
        return outputs.reshape(len(inputs), -1)[:, : self.outputs]

    def backward(self, slopes: Array) -> None:
        module, (_, outputs) = self.training.module, self.training.graph
        outputs.backward(module.tensor(slopes), inputs=module.parameters)

    def input_slopes(self, slopes: Array, result: Array) -> None:
        inputs, outputs = self.training.graph
        (found,) = torch.autograd.grad(outputs, inputs, self.training.module.tensor(slopes))
        result[:] = _table(found).reshape(result.shape)

    def squared_gradient(self) -> float:
        gradients = self.training.gradients()
        return float(torch.stack(torch._foreach_norm(gradients)).norm()) ** 2 if gradients else 0.0

    def step(self, alpha: float, scale: float) -> None:
        """The class `torch.optim.Adam` would first spend a second importing torch's compiler."""
        training = self.training
        self.steps += 1
        if not training.owned:
            return
        divisor = None if scale == 1.0 else training.counts[0].new_tensor(np.divide(1.0, scale))
        with torch.no_grad():
            adam(
                params=training.owned,
                grads=training.gradients(),
                exp_avgs=training.means,
                exp_avg_sqs=training.squares,
                max_exp_avg_sqs=[],
                state_steps=training.counts,
                fused=True,
                grad_scale=divisor,
                amsgrad=False,
                beta1=BETA1,
                beta2=BETA2,
                lr=float(alpha),
                weight_decay=0.0,
                eps=training.epsilon,
                maximize=False,
            )
        training.clear()

    def follow(self, other: Self, share: float) -> None:
        """Buffers are left alone: in eval mode they never change."""
        with torch.no_grad():
            torch._foreach_lerp_(self.training.module.parameters, other.training.module.parameters, share)

    def state(self) -> dict[str, Any]:
        training = self.training
        return {
            "steps": self.steps,
            "weights": [to_array(tensor) for tensor in training.module.tensors()],
            "means": [to_array(tensor) for tensor in training.means] if self.steps else [],
            "squares": [to_array(tensor) for tensor in training.squares] if self.steps else [],
        }

    def array_counts(self) -> tuple[int, int]:
        return len(self.training.module.tensors()), len(self.training.owned)

    def resume(self, state: dict[str, Any]) -> None:
        training, tensors = self.training, self.training.module.tensors()
        shapes = [tuple(tensor.shape) for tensor in tensors]
        self.steps = checked_steps(state, shapes, [tuple(tensor.shape) for tensor in training.owned])
        put_arrays(tensors, state["weights"])
        for ours, saved in ((training.means, state["means"]), (training.squares, state["squares"])):
            put_arrays(ours, saved if self.steps else [np.zeros(tensor.shape) for tensor in ours])
        for count in training.counts:
            count.fill_(self.steps)
        training.clear()


def _table(tensor: Tensor) -> Array:
    return tensor.to("cpu", torch.float32).contiguous().numpy()


def networks_of(
    modules: list[nn.Module],
    shape: tuple[int, ...],
    outputs: list[int],
    rows: int,
    epsilon: float,
    input_slopes: bool,
) -> list[BatchNetwork]:
    """A network for each count of outputs. If they share layers, step them after all have gone backward."""
    wrapped = [Wrapped(module, shape, count) for module, count in zip(modules, outputs, strict=False)]
    wrapped += [copy.deepcopy(wrapped[0]) for _ in outputs[len(modules) :]]
    networks: list[BatchNetwork] = []
    taken: set[int] = set()
    for module, count in zip(wrapped, outputs, strict=True):
        owned = [parameter for parameter in module.parameters if id(parameter) not in taken]
        taken |= {id(parameter) for parameter in owned}
        training = Training(module, owned, epsilon)
        networks.append(
            ModuleNetwork(rows=rows, outputs=count, training=training, wants_input_slopes=input_slopes)
        )
    return networks


def checked_device(device: Any) -> torch.device:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device={checks.show.repr(device)} cannot be used ({reason}). Pass device='cpu'."
        ) from None
    return torch.device(device)
