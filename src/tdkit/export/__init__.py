"""A greedy policy as an ONNX graph, from the raw observation to the action that the environment takes.

Each compiled part is translated into operators that do the same arithmetic. Only `onnx_file` imports ONNX,
and only `modules` imports torch.
"""
