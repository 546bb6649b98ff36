"""Writes a graph as one ONNX file."""

from typing import Any

import numpy as np

from tdkit import __version__
from tdkit.core.files import PathLike, replaceable, replacing
from tdkit.export.graph import BATCH, Graph, ModuleCall, Node, Port

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError('export needs ONNX. Install it with: pip install ".[onnx]"') from error

OPSET = 18
"""The first with bitwise operators, which hashed tiles need, and the oldest that torch's exporter writes."""
_IR_VERSION = 8  # the one that came with that opset, so that older runtimes read the file
_MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB, and the nodes need some room


def write(graph: Graph, path: PathLike, name: str) -> None:
    """The file appears whole, or not at all."""
    replaceable(path)
    size = sum(array.nbytes for array in graph.constants.values())
    if size > _MOST_BYTES:
        raise ValueError(f"This policy takes {size / 2**30:.1f} GiB, and an ONNX file holds 2")
    body = helper.make_graph([], name, list(map(_port, graph.inputs)), list(map(_port, graph.outputs)))
    body.initializer.extend(numpy_helper.from_array(array, key) for key, array in graph.constants.items())
    for step in graph.steps:
        if isinstance(step, Node):
            body.node.append(_node(step))
        else:
            _add_module(body, step)
    model = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="tdkit",
        producer_version=__version__,
    )
    content = model.SerializeToString()
    onnx.checker.check_model(content)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _port(port: Port) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(port.dtype)
    return helper.make_tensor_value_info(port.name, kind, [BATCH, *port.shape], port.description)


def _node(node: Node) -> onnx.NodeProto:
    attributes: dict[str, Any] = {
        name: helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value
        for name, value in node.attributes.items()
    }
    return helper.make_node(node.operator, node.inputs, [node.output], name=node.output, **attributes)


def _add_module(body: onnx.GraphProto, call: ModuleCall) -> None:
    from tdkit.export.modules import traced

    inner = onnx.compose.add_prefix_graph(traced(call.module, call.shape, OPSET), f"{call.output} ")
    body.initializer.extend(inner.initializer)
    body.node.append(helper.make_node("Identity", [call.input], [inner.input[0].name]))
    body.node.extend(inner.node)
    body.node.append(helper.make_node("Identity", [inner.output[0].name], [call.output]))
