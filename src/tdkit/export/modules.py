"""A torch module as an ONNX graph, by torch's own exporter."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnx.inliner
import torch
from torch import nn

from tdkit.export.graph import BATCH

_EXAMPLE_ROWS = 3  # torch takes a length of 0 or 1 to be fixed


def traced(module: nn.Module, shape: tuple[int, ...], opset: int) -> onnx.GraphProto:
    """For any number of rows of this shape, in float32: runtimes lack many layers in other types."""
    module = copy.deepcopy(module).to("cpu", torch.float32).eval()
    example = torch.zeros(_EXAMPLE_ROWS, *shape, dtype=torch.float32, device="cpu")
    try:
        with _quiet():
            # Unless it is strict, a module that calls len() gets the example's number of rows for good.
            program = torch.export.export(
                module, (example,), dynamic_shapes=({0: torch.export.Dim(BATCH)},), strict=True
            )
            exported = torch.onnx.export(program, dynamo=True, opset_version=opset, verbose=False)
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"network={type(module).__name__} cannot be exported, as torch cannot make one graph of it. Its "
            f"forward must not branch on a tensor's values, or leave torch. Torch says: {reason}"
        ) from error
    assert exported is not None
    graph = onnx.inliner.inline_local_functions(exported.model_proto).graph
    for item in (*graph.node, *graph.initializer):
        item.ClearField("metadata_props")  # it holds the user's paths and lines of source
        item.ClearField("doc_string")
    return graph


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own internals, and on every optional package that is not installed."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)
