import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete

import tdkit as td

SENSORS = Box(-1, 1, (3,))


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("env", "options", "method"),
    [
        ("Blackjack-v1", {}, td.PrioritizedSweeping),
        ("Taxi-v4", {"alpha": 0.5}, td.Sarsa),
        ("Taxi-v4", {"network": (8,)}, td.DQN),
        ("CartPole-v1", {"gamma": 0.9}, td.DQN),
        ("MountainCar-v0", {"lam": 0.9}, td.Sarsa),
        ("MountainCar-v0", {"features": td.features.Fourier(3)}, td.Sarsa),
        ("CartPole-v1", {"clip": 0.1}, td.PPO),
        ("Taxi-v4", {"replays": 4}, td.QLearning),
        ("Pendulum-v1", {}, td.SAC),
        (td.Spaces(MultiDiscrete([100, 100, 100]), 2), {}, td.DQN),
        (td.Spaces(SENSORS, MultiDiscrete([7] * 6)), {}, td.PPO),
        (td.Spaces(SENSORS, Box(-np.inf, np.inf, (1,))), {}, td.PPO),
        (gymnasium.make_vec("CartPole-v1", 2, "sync"), {}, td.PPO),
    ],
)
def test_the_method_suits_the_spaces_and_takes_the_options(env, options, method):
    agent = td.auto(env, **options)
    assert type(agent) is method
    assert options.items() <= agent.options.items()


def test_an_id_s_time_limit_can_be_lengthened_and_is_saved(tmp_path):
    td.auto("FrozenLake-v1", max_episode_steps=300).save(tmp_path / "agent.td")
    assert td.load(tmp_path / "agent.td").problem.limit == 300


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="Did you mean 'gamma'"):
        td.auto("Taxi-v4", gama=0.9)


def test_the_command_needs_only_the_environment(run):
    status, printed, _ = run("learn Taxi-v4 --seed 1 --log taxi")
    assert status == 0
    assert "The greedy return is the best possible" in printed
    assert "7.93 (exact" in printed
