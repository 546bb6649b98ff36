"""Runs an exported policy in ONNX Runtime, beside the agent that it came from."""

import copy

import numpy as np
import onnxruntime
from gymnasium import spaces

_TYPES = {"float": np.float32, "double": np.float64}


def flat(space, element):
    """An element as the file takes it, or gives it."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([np.ravel(flat(space[key], element[key])) for key in space])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([np.ravel(flat(*pair)) for pair in zip(space, element, strict=True)])
    return np.asarray(element)


def samples(space, count, seed=0):
    space = copy.deepcopy(space)
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def some_masks(rows, actions):
    random = np.random.default_rng(0)
    masks = random.random((rows, actions)) < 0.4
    masks[np.arange(rows), random.integers(actions, size=rows)] = True
    return masks


def session(agent, folder):
    agent.export(folder / "policy.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(folder / "policy.onnx", options)


def run(policy, observations, masks=None):
    kind = policy.get_inputs()[0].type.removeprefix("tensor(").removesuffix(")")
    inputs = {"observation": np.asarray(observations, _TYPES.get(kind, kind))}
    return policy.run(["action"], inputs if masks is None else inputs | {"mask": masks})[0]


def compare(agent, folder, observations, masks=None, tolerance=0.0):
    """Assert that `act`, `actions` and the exported file agree, and return the actions."""
    space, action_space = agent.problem.observations.space, agent.problem.action_space
    each = [None] * len(observations) if masks is None else masks
    expected = np.array(
        [flat(action_space, agent.act(*pair)) for pair in zip(observations, each, strict=True)]
    )
    batch = np.array([flat(action_space, action) for action in agent.actions(observations, masks)])
    policy, table = session(agent, folder), np.array([flat(space, one) for one in observations])
    for found in (batch, run(policy, table, masks)):
        assert found.shape == expected.shape
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    first = run(policy, table[:1], None if masks is None else masks[:1])
    np.testing.assert_allclose(first, expected[:1], rtol=0, atol=tolerance)
    return expected
