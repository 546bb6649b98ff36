"""A graph of ONNX operators, built by doing arithmetic on its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Array

BATCH = "batch"
"""The name of the first axis, whose length is free."""
_CONDITIONS = ("And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not")


class Node(NamedTuple):
    """One operator, with the names of its tensors."""

    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


class ModuleCall(NamedTuple):
    """A torch module, which maps rows of float32 with this shape to float32."""

    module: Any
    shape: tuple[int, ...]
    input: str
    output: str


class Port(NamedTuple):
    """An input of the graph, or its output. The shape leaves out the batch; a name in it is a free length."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    description: str


@dataclass
class Graph:
    """What goes into the file. Its steps are in an order in which they can run."""

    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    steps: list[Node | ModuleCall] = field(default_factory=list)

    def input(self, port: Port) -> "Tensor":
        self.inputs.append(port)
        return Tensor(self, port.name, port.dtype)

    def output(self, port: Port, rows: "Tensor") -> None:
        self.outputs.append(port)
        self.steps.append(Node("Identity", [rows.to(port.dtype).shaped(*port.shape).name], port.name, {}))

    def constant(self, value: Any, dtype: Any = None) -> "Tensor":
        name = f"constant {len(self.constants)}"
        self.constants[name] = array = np.asarray(value, dtype)
        return Tensor(self, name, array.dtype)

    def fresh_name(self, label: str) -> str:
        return f"{label} ({len(self.steps)})"


@dataclass(frozen=True)
class Tensor:
    """A value in the graph. Numbers and arrays that meet it become constants of its type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def apply(self, operator: str, *operands: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """The result of an operator whose first input this is. Give `dtype` if the operator changes it."""
        inputs = [self.name, *(self._tensor(operand).name for operand in operands)]
        output = self.graph.fresh_name(operator)
        self.graph.steps.append(Node(operator, inputs, output, attributes))
        return Tensor(self.graph, output, np.dtype(bool if operator in _CONDITIONS else dtype or self.dtype))

    def _tensor(self, operand: Any) -> "Tensor":
        return operand if isinstance(operand, Tensor) else self.graph.constant(operand, self.dtype)

    def _integers(self, numbers: Any) -> "Tensor":
        return self.graph.constant(numbers, np.int64)

    # -- Arithmetic, which broadcasts as NumPy's does

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        """Whole numbers are divided without their remainder."""
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def within(self, low: Any, high: Any) -> "Tensor":
        """Where it is from `low` to `high`, which NaN never is."""
        return self.apply("GreaterOrEqual", low).apply("And", self.apply("LessOrEqual", high))

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.apply("Max", low).apply("Min", high)

    def where(self, condition: "Tensor", otherwise: Any) -> "Tensor":
        return condition.apply("Where", self, self._tensor(otherwise), dtype=self.dtype)

    def reduce(self, operator: str, axis: int, keep: bool = False) -> "Tensor":
        return self.apply(operator, self._integers([axis]), keepdims=int(keep))

    def sum_in_order(self, axis: int) -> "Tensor":
        """From the first to the last, as compiled code adds. Another order could round a tie apart."""
        return self.apply("CumSum", self._integers(axis)).take(-1, axis=axis)

    def first_highest(self) -> "Tensor":
        """Its place in each row, as `[batch, 1]`."""
        return self.apply("ArgMax", axis=1, keepdims=1, dtype=np.int64)

    # -- Types, shapes and indices

    def to(self, dtype: Any) -> "Tensor":
        return self if self.dtype == dtype else self.apply("Cast", to=np.dtype(dtype), dtype=np.dtype(dtype))

    def shaped(self, *shape: Any) -> "Tensor":
        """With each row of the batch in this shape."""
        return self.apply("Reshape", self._integers([-1, *shape]))

    def with_axis(self, axis: int) -> "Tensor":
        return self.apply("Unsqueeze", self._integers([axis]))

    def with_last_column(self, number: float) -> "Tensor":
        return self.apply("Pad", self._integers([0, 0, 0, 1]), number)

    def take(self, indices: Any, axis: int = 1) -> "Tensor":
        """By default, these columns."""
        return self.apply("Gather", self._integers(indices), axis=axis)

    def rows_of(self, table: Array) -> "Tensor":
        """`table[self]`, in which -1 is the last row."""
        return self.graph.constant(table).apply("Gather", self)

    # -- Others

    def provided(self, good: "Tensor", complaint: str) -> "Tensor":
        """The same numbers, but running the graph fails unless all of `good` holds.

        ONNX has no assertion. So this reads past the end of an array, at a node that is named the complaint.
        """
        faults = good.apply("Not").to(np.float32).apply("ReduceSum", keepdims=0).to(np.int64)
        zero = self.graph.fresh_name(complaint)
        self.graph.steps.append(Node("Gather", [self._tensor([0]).name, faults.name], zero, {}))
        return self + Tensor(self.graph, zero, self.dtype)

    def through_module(self, module: Any, shape: tuple[int, ...]) -> "Tensor":
        inputs = self.to(np.float32).shaped(*shape)
        output = self.graph.fresh_name("module")
        self.graph.steps.append(ModuleCall(module, shape, inputs.name, output))
        return Tensor(self.graph, output, inputs.dtype)


def side_by_side(tables: Sequence[Tensor]) -> Tensor:
    """Join the columns of several `[batch, columns]`."""
    return tables[0].apply("Concat", *tables[1:], axis=1)
