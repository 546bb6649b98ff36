"""`tdkit export`, and `tdkit evaluate --video`."""

import json
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageSequence

import tdkit as td
from tdkit.reports import video

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def cliff(run):
    """Saves a learner that walks along the edge."""
    agent = td.QLearning("CliffWalking-v1", initial_value=td.solve("CliffWalking-v1").q)
    agent.save("cliff.tdkit")
    return agent


def test_export(run, cliff):
    assert run("export cliff.tdkit")[:2] == (0, "QLearning on CliffWalking-v1: its policy is in cliff.onnx\n")
    (actions,) = onnxruntime.InferenceSession("cliff.onnx").run(None, {"observation": np.arange(48)})
    assert actions.tolist() == cliff.q.argmax(axis=1).tolist()
    status, _, errors = run("export cliff.tdkit --out cliff.tdkit")
    assert (status, "the saved learner itself" in errors) == (2, True)


def test_a_video_has_a_frame_for_each_step(run, cliff):
    status, out, errors = run("evaluate cliff.tdkit --episodes 1 --video walk.gif --json")
    assert (status, json.loads(out)["mean"], errors) == (0, -13, "")
    with Image.open("walk.gif") as film:
        assert (film.n_frames, film.width) == (14, 640)


class Counter(gymnasium.Env):
    """Its picture's brightness is the count of its steps."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, 1.0, False, False, {}

    def render(self):
        return np.full((4, 4, 3), self.count, np.uint8)


@pytest.mark.parametrize("method", [td.Sarsa, td.PPO])
def test_a_long_episode_is_thinned_evenly_and_keeps_its_end(method, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MOST_FRAMES", 8)
    agent = method(Counter(), **({"network": ()} if method is td.PPO else {}))
    played = video.film(agent, tmp_path / "count.gif", seed=0, explore=False, max_episode_steps=43)
    with Image.open(tmp_path / "count.gif") as film:
        counts = [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(film)]
    assert (played.mean, counts) == (43, [0, 8, 16, 24, 32, 40, 43])


def test_what_cannot_be_filmed_says_why(run, cliff, monkeypatch, tmp_path):
    td.Sarsa("tdkit/WindyGridworld-v0").save("windy.tdkit")
    monkeypatch.setitem(sys.modules, "pygame", None)
    for line, cause in [
        ("windy.tdkit --video a.gif", "no render mode 'rgb_array'"),
        ("cliff.tdkit --video a.mp4", "must end in .gif"),
        ("cliff.tdkit --video a.gif", "pygame is not installed"),
    ]:
        status, _, errors = run(f"evaluate {line}")
        assert (status, cause in errors) == (2, True), errors
    assert not list(tmp_path.glob("a.*"))
