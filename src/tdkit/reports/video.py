"""One episode of a learner's policy, as a GIF."""

from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from tdkit.core.files import PathLike, expanded, replaceable, replacing
from tdkit.envs.copies import copy_of
from tdkit.experience.history import History
from tdkit.learners.evaluate import CAP, evaluate
from tdkit.learners.method import Method

MOST_FRAMES, MOST_PIXELS = 256, 640
"""Frames, and pixels along a side. At a byte each, they bound a film of any episode at 100 MB."""
_SHORTEST, _LONGEST, _LAST = 20, 250, 1000  # milliseconds of a frame. Browsers slow down any that is shorter.
_USUAL_RATE = 30  # frames a second, if the environment does not say


class Camera(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps a frame of every `stride` steps. When the film is full it drops every other, and doubles that."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.frames: list[Image.Image] = []
        self.stride, self.steps = 1, 0
        self.ended = False

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        if not self.frames:
            self._shoot()
        return result

    def step(self, action: Any) -> Any:
        result = _, _, terminated, truncated, _ = self.env.step(action)
        self.steps += 1
        if not self.ended and (self.steps % self.stride == 0 or terminated or truncated):
            self._shoot()
        self.ended |= bool(terminated or truncated)
        return result

    def _shoot(self) -> None:
        if len(self.frames) == MOST_FRAMES:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        pixels = np.asarray(self.env.render())
        if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
            raise ValueError(f"The environment's render() must give an image of uint8, not {pixels.dtype}")
        frame = Image.fromarray(pixels).convert("RGB")
        frame.thumbnail((MOST_PIXELS, MOST_PIXELS))
        self.frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))

    def save(self, path: PathLike) -> None:
        """At the environment's own speed, except that a very long episode is sped up."""
        rate = self.metadata.get("render_fps") or _USUAL_RATE
        duration = int(np.clip(1000 * self.stride / rate, _SHORTEST, _LONGEST))
        first, *others = self.frames
        durations = [duration] * len(others) + [_LAST]
        with replacing(path) as scratch:
            first.save(scratch, "GIF", save_all=True, append_images=others, duration=durations, loop=0)


def film(
    agent: Method, path: PathLike, *, seed: int | None, explore: bool, max_episode_steps: int | None
) -> History:
    """Play an episode as `td.evaluate` does, write it to `path`, and return its history."""
    if expanded(path).suffix.lower() != ".gif":
        raise ValueError(f"A video is a GIF, so its name must end in .gif, and {path} does not")
    replaceable(path)
    problem = copy_of(agent.problem, max_episode_steps) or agent.problem
    env = problem.env
    if env is None:
        raise ValueError("This learner has no environment to film, only td.Spaces. Pass --env.")
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise ValueError(f"{problem.name} cannot be filmed: it has no render mode 'rgb_array'. Try --plot.")
    mode, env.unwrapped.render_mode = env.unwrapped.render_mode, "rgb_array"
    limit = min(filter(None, [problem.limit, max_episode_steps]), default=CAP)
    camera = Camera(gymnasium.wrappers.TimeLimit(env, limit))
    try:
        played = evaluate(agent, 1, env=camera, seed=seed, explore=explore, progress=False)
    except gymnasium.error.DependencyNotInstalled as error:
        raise ImportError(f"{problem.name} cannot be filmed: {error}") from error
    finally:
        env.unwrapped.render_mode = mode
    camera.save(path)
    return played
