"""Files that earlier versions wrote, beside what they then gave. Never make them again: add a migration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import tdkit as td
from tdkit.methods.ppo.acting import Chooser

FIXTURES = Path(__file__).parent / "fixtures"
LEARNERS, NETWORKS = FIXTURES / "learners", FIXTURES / "networks"
SECOND = FIXTURES / "format-2"
FLOAT32 = {"rtol": 1e-4, "atol": 1e-5}
pytestmark = pytest.mark.usefixtures("interpreted")


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def module(outputs):
    """Its parameters are arbitrary, so right answers must come from the file."""
    return torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, outputs))


def observations(width):
    return 0.2 * np.sin(np.arange(3.0 * width)).reshape(3, width)


@pytest.mark.parametrize("name", expected(LEARNERS))
def test_a_learner_opens_and_carries_on(name):
    released, agent = expected(LEARNERS)[name], td.load(LEARNERS / name)
    assert_allclose(np.abs(agent.weights).sum(), released["saved"], rtol=1e-9)
    if isinstance(agent, td.Nexting):
        agent.run(np.cos(np.arange(40.0)).reshape(20, 2), np.arange(20.0))
    else:
        agent.learn(steps=20)
    assert_allclose(np.abs(agent.weights).sum(), released["later"], rtol=1e-6)


@pytest.mark.parametrize("name", ["sarsa-module.td", "actor-critic-module.td"])
def test_a_learner_with_a_module_opens_and_carries_on(name):
    released, agent = expected(NETWORKS)[name], td.load(NETWORKS / name, network=module(2))
    assert_allclose([agent.value(x) for x in observations(4)], released["saved"], **FLOAT32)
    agent.learn(steps=20)
    assert_allclose([agent.value(x) for x in observations(4)], released["later"], **FLOAT32)


def draw_as_released(agent, continuous, monkeypatch):
    """Give PPO the random numbers and the automatic step size that it had then."""
    scale, shuffles = agent._model.scale, {}

    def draw_noise(chooser, cell):
        random, shape = np.random.default_rng([agent.seed, 1, scale.updates]), (cell + 1, len(chooser.noise))
        chooser.noise[:] = (random.standard_normal(shape) if continuous else random.gumbel(size=shape))[cell]

    def shuffle(cells, _, order):
        random = shuffles.setdefault(scale.updates, np.random.default_rng([agent.seed, 2, scale.updates - 1]))
        order[:] = random.permutation(cells)

    monkeypatch.setattr(Chooser, "draw_noise", draw_noise)
    monkeypatch.setattr("tdkit.methods.ppo.update.shuffle", shuffle)
    monkeypatch.setattr("tdkit.methods.ppo.training.automatic_step_size", lambda n: 2e-3 / (1 + n / 20_000))


@pytest.mark.parametrize("name", ["ppo-module.td", "ppo-discrete.td", "ppo-continuous.td"])
def test_ppo_opens_and_carries_on(name, monkeypatch):
    """The further steps include an update, which uses the saved rollout, streams and Adam's moments."""
    released, continuous = expected(NETWORKS)[name], name == "ppo-continuous.td"
    agent = td.load(NETWORKS / name, network=module(2) if name == "ppo-module.td" else None)
    choice, inputs = (agent.act, observations(3)) if continuous else (agent.probabilities, observations(4))
    assert agent.total_steps == 100
    assert_allclose(agent.values(inputs), released["saved"]["values"], **FLOAT32)
    assert_allclose([choice(x) for x in inputs], released["saved"]["choices"], **FLOAT32)
    draw_as_released(agent, continuous, monkeypatch)
    agent.learn(steps=40)
    assert_allclose(agent.values(inputs), released["later"]["values"], **FLOAT32)
    assert_allclose([choice(x) for x in inputs], released["later"]["choices"], **FLOAT32)


def recorded(agent):
    """What a learner says as it stands, and then its estimate, or its values after more learning."""
    space = agent.problem.observations.space
    states = observations(*space.shape) if space.shape else [1, 4, 9]
    said = {"actions": agent.actions(states), "values": agent.values(states)}
    if isinstance(agent, td.FittedQ):
        said["estimate"] = [agent.estimate_.value, agent.estimate_.logged]
    else:
        agent.learn(steps=20)
        said["later"] = agent.values(states)
    return {name: np.ravel(numbers).astype(float).round(6).tolist() for name, numbers in said.items()}


@pytest.mark.parametrize("name", expected(SECOND))
def test_a_file_of_format_2_opens_and_carries_on(name):
    said = recorded(td.load(SECOND / name))
    for what, numbers in expected(SECOND)[name].items():
        assert_allclose(said[what], numbers, **FLOAT32, err_msg=what)


def test_the_optimisers_state_opens_and_carries_on():
    saved = torch.load(NETWORKS / "td-lambda.pt", weights_only=True)
    value, inputs = module(1), torch.tensor(observations(4), dtype=torch.float32)
    optimizer = td.neural.TDLambda(value.parameters(), gamma=0.1, lam=0.1)
    value.load_state_dict(saved["module"])
    optimizer.load_state_dict(saved["optimizer"])
    errors = [optimizer.update(value(x), 1.0) for x in inputs]
    assert_allclose(errors, expected(NETWORKS)["td-lambda.pt"], **FLOAT32)


def test_a_sweep_over_features_a_schedule_and_a_policy_opens_and_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "sweep-of-objects", tmp_path / "sweep")
    released = json.loads((FIXTURES / "sweep-of-objects.json").read_text())
    grid = {
        "features": [td.features.Tiles(2, 3), td.features.Aggregate(4), td.features.Fourier(2)],
        "alpha": [td.schedules.Linear(0.1, 0.01, steps=30)],
        "policy": [np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))],
    }

    def scores(seeds):
        options = {"episodes": 3, "truth": -np.arange(16.0), "workers": 1, "out": folder}
        return td.sweep(td.TD, "tdkit/Gridworld-v0", grid=grid, seeds=seeds, **options).scores

    assert_allclose(td.load(folder).scores, released["saved"])
    runs = set(folder.glob("runs/*"))
    assert_allclose(scores(seeds=2), released["saved"])
    assert set(folder.glob("runs/*")) == runs, "The saved runs were not recognised, and were made again"
    assert_allclose(scores(seeds=3), released["later"])
    assert_allclose(td.load(folder).scores, released["later"])


def test_a_predictor_whose_values_were_anchored_opens():
    rows = pd.read_csv(FIXTURES / "predictors" / "anchored.csv")
    model = td.load(FIXTURES / "predictors" / "anchored.td")
    assert_allclose(model.predict(rows.drop(columns="predicted")), rows["predicted"], rtol=1e-6)
