"""Taking a learned policy out: its actions for a batch, and an ONNX file."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.core.files import PathLike
from tdkit.core.origin import is_built_in
from tdkit.envs.problem import Problem
from tdkit.export.policy import PolicyGraph
from tdkit.learners.saving import Saveable


class Shippable(Saveable):
    """A method writes `act`. It may add `_act_on_batch` for speed, and `_add_policy` to be exported."""

    if TYPE_CHECKING:
        problem: Problem = field(init=False)

        def __init__(self, given: dict[str, Any]) -> None: ...

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action. Repeatable, and changes nothing."""
        raise NotImplementedError

    def actions(self, observations: Any, masks: Any = None) -> Any:
        """`act` for many observations, within `masks` of `[rows, actions]`.

        It gives an array with a row for each or, if the actions are tuples or dicts, a list.
        """
        if not is_built_in(type(self).act):
            return self._act_on_each(observations, masks)
        return self._act_on_batch(observations, masks)

    def export(self, path: PathLike) -> None:
        """Write the greedy policy as an ONNX file, which runs without tdkit. It needs the extra `onnx`.

        The input "observation" is a batch of what `act` takes, and the output is "action". Features,
        normalisation and the scaling of actions are inside. `mask_actions=True` adds an input "mask".

        - A `Tuple` or a `Dict` is one row of numbers, in the order of the space's entries (Gymnasium sorts a
          plain dict's keys), and in a type that holds them all. So Blackjack's are `[batch, 3]` of int64.
        - With `Active` features, each row lists the features that are on, padded with -1.
        - If PPO chooses an action's dimensions apart, their masks are laid end to end. Masks that are part of
          a known model, and are always obeyed, are inside the file.
        - The file refuses what `act` refuses: a state outside its space, a number that is not finite, or a
          mask that allows nothing. ONNX Runtime reports an index out of bounds, at a node whose name says
          which.
        - With tables and binary features it chooses exactly as `act` does. Other sums are rounded in another
          order, so actions whose values differ only by rounding may swap. A torch module is exported in
          float32.
        - It uses operator set 18. Tables and features are in float64 and int64, which some runtimes for
          phones and accelerators lack.
        """
        if not is_built_in(type(self).act):
            raise ValueError(f"{type(self).__name__}.act cannot be exported, as it is Python code")
        graph = PolicyGraph(self.problem, self._options["mask_actions"])
        self._add_policy(graph)
        from tdkit.export.onnx_file import write

        write(graph, path, name=f"{type(self).__name__} on {self.problem.name}")

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        return self._act_on_each(observations, masks)

    def _act_on_each(self, observations: Any, masks: Any) -> Any:
        each = self.problem.observations.elements(observations, "observations")
        if masks is None:
            masks = [None] * len(each)
        elif len(masks) != len(each):
            raise ValueError(f"masks must have a row for each of {len(each)} observations, not {len(masks)}")
        actions = [self.act(observation, mask) for observation, mask in zip(each, masks, strict=True)]
        space = self.problem.action_space
        return actions if space is not None and space.shape is None else np.array(actions)

    def _add_policy(self, graph: PolicyGraph) -> None:
        """Write what `act` does into the graph."""
        raise ValueError(
            f"{type(self).__name__} has no learned policy to export. Use a control method, such as td.auto's."
        )
