"""`td.check_twin`: is a twin the same problem as its environment, and does it compile?"""

from typing import Any

from tdkit.core import checks
from tdkit.core.compiler import kernel
from tdkit.core.random import Random
from tdkit.envs.instances.examined import examine
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Opaque
from tdkit.envs.twin import Twin
from tdkit.envs.twins import vetting


def check_twin(env: Any, *, steps: int = 100_000, seed: int = 0) -> None:
    """Raise AssertionError, saying what differs, unless an environment's twin behaves as it does.

    Both take the same random actions for about `steps` steps. Their first observations, transitions, rewards
    and episode lengths are compared, and the twin is compiled. What such actions seldom reach is not tested.

    - The twin is given the numbers that `self.np_random` draws. If it draws in the same order, the two agree
      step for step, and even a small slip shows. Otherwise only larger ones stand out from the noise.
    - A faithful twin fails less than once in 30,000 checks.
    - A quick form, of 10,000 steps or 3 seconds, runs when a twin is first used. If the environment truncates
      and the twin returns three values, a limit that the quick form saw is applied for it. Without one, the
      environment is stepped in Python, with a warning.

    Args:
        env: An id, an environment or a function that makes one. Its class has a method `twin()`.

    >>> td.check_twin("FrozenLake-v1", steps=2000)
    """
    steps, seed = checks.integer("steps", steps, 100), checks.integer("seed", seed)
    examined = env.examined if isinstance(env, Problem) else examine(env, None)
    twin = examined.new_twin()
    if twin is None or isinstance(examined.observations, Opaque) or isinstance(examined.actions, Opaque):
        raise ValueError(
            f"{examined.name} has no twin that tdkit would use. The class that defines its step needs a "
            "method twin(), its spaces must be made of numbers, and it may have no render mode, and no "
            "wrapper but a time limit."
        )
    vetting.check_code(twin)
    vetting.check_results(examined, twin)
    vetting.refuse_differences(examined, twin, vetting.episodes_of(examined, twin, steps, seed))
    _compile(twin, examined.actions.blank(), Random(), False)  # type: ignore[union-attr]


@kernel
def _compile(twin: Twin, action: Any, random: Random, run: bool) -> None:
    if run:
        twin.reset(random)
        twin.step(action, random)
