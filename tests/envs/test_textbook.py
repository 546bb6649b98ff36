import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tdkit as td
from tdkit.envs.problem import Problem


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("id", [id for id in gymnasium.registry if id.startswith("tdkit/")])
def test_it_passes_gymnasiums_checker_and_compiles(id):
    check_env(gymnasium.make(id).unwrapped)
    assert Problem(id).twin() is not None


@pytest.mark.parametrize(
    "imports",
    [
        "import gymnasium, tdkit",
        "import tdkit, gymnasium",
    ],
)
def test_ids_are_registered_whichever_is_imported_first(imports):
    subprocess.run([sys.executable, "-c", f"{imports}; gymnasium.make('tdkit/RandomWalk-v0')"], check=True)


def test_random_walks():
    five, nineteen, thousand = (td.solve(f"tdkit/RandomWalk{n}-v0", gamma=1) for n in ("", 19, 1000))
    np.testing.assert_allclose(five.v, np.arange(1, 6) / 6)
    assert five.start_value == pytest.approx(0.5)
    np.testing.assert_allclose(nineteen.v, np.arange(-9, 10) / 10, atol=1e-12)
    assert thousand.v[-1] == pytest.approx(0.9220, abs=1e-4)


def test_maximization_bias_has_two_actions_in_its_first_state():
    q = td.solve("tdkit/MaximizationBias-v0", gamma=1).q
    np.testing.assert_allclose(q, [[-0.1, 0] + [-np.inf] * 8, [-0.1] * 10])


def test_the_error_of_a_trained_animal_is_at_the_first_cue():
    env = gymnasium.make("tdkit/Conditioning-v0", cues=[10, 20], reward_time=30, reward=2)
    v = td.fixed_point(env, env.unwrapped.features, gamma=0.98).v
    env.reset()
    _, rewards, endings, *_ = zip(*[env.step(0) for _ in range(40)], strict=True)
    assert endings.index(True) == 39
    errors = rewards + 0.98 * np.append(v[1:], 0) - v
    np.testing.assert_allclose(errors, 2 * 0.98**19 * 0.98 * (np.arange(1, 41) == 10), atol=1e-10)


def test_a_reward_can_be_withheld():
    env = gymnasium.make("tdkit/Conditioning-v0", probability=0.25)
    assert td.solve(env, gamma=1).start_value == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("RandomWalk", {"states": 0}, "states"),
        ("RandomWalk", {"states": 10**12}, "too large"),
        ("BoyanChain", {"states": 12}, "multiple of 4"),
        ("AccessControl", {"payments": []}, "payments"),
        ("AccessControl", {"servers": 500, "payments": range(1000)}, "too large"),
        ("Conditioning", {"cues": 50}, "cues"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        gymnasium.make(f"tdkit/{name}-v0", **options)
