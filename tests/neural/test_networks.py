"""`network=`, against the linear learners, torch's gradients and exact values."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import tdkit as td
from tdkit.neural import perceptron

BOX = gymnasium.spaces.Box(-np.inf, np.inf, (5,), np.float64)
SPACES = td.Spaces(BOX, 3)
SIZES = (16, 8)
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # interpreted random numbers wrap


def log(rows=40, seed=0):
    random = np.random.default_rng(seed)
    path = random.normal(size=(rows + 1, 5))
    return {
        "observations": path[:-1],
        "actions": random.integers(3, size=rows),
        "rewards": random.normal(size=rows),
        "next_observations": path[1:],
        "terminated": np.arange(rows) % 10 == 9,
        "truncated": np.arange(rows) % 10 == 3,
    }


def linear(inputs, outputs):
    layer = nn.Linear(inputs, outputs, bias=False, dtype=torch.float64)
    nn.init.zeros_(layer.weight)
    return layer


def curved(outputs=1, inputs=5, dtype=torch.float64, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs)).to(dtype)


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach().numpy().copy()


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (td.TD, {}),
        (td.TD, {"lam": 0.8}),
        (td.TD, {"lam": 0.8, "trace": "dutch"}),
        (td.TD, {"lam": 0.8, "update": "episode"}),
        (td.TD, {"n": 3}),
        (td.MonteCarlo, {}),
        (td.MonteCarlo, {"update": "episode"}),
        (td.Sarsa, {"lam": 0.8}),
        (td.Sarsa, {"lam": 0.8, "trace": "dutch"}),
        (td.ExpectedSarsa, {"lam": 0.5}),
        (td.QLearning, {"lam": 0.9}),
        (td.QLearning, {"n": 3}),
        (td.ActorCritic, {"entropy": 0.1}),
    ],
)
def test_a_linear_module_gives_the_linear_learners_weights(cls, options, interpreted):
    options = options | {"alpha": 0.05, "gamma": 0.9, "seed": 0}
    module = linear(5, 3 if cls.controls else 1)
    ours, theirs = (
        cls(SPACES, network=module, **options),
        cls(SPACES, features=td.features.Identity(), **options),
    )
    assert_allclose(ours.replay(**log()), theirs.replay(**log()), rtol=0, atol=1e-10)
    assert np.abs(theirs.weights).max() > 0.01
    assert_allclose(module.weight.detach().numpy().T.squeeze(), theirs.weights, rtol=0, atol=1e-10)
    assert_array_equal(ours.weights, flat(module))


def test_a_linear_module_on_states_is_a_table_even_off_policy(interpreted):
    options = {"alpha": 0.1, "lam": 0.7, "seed": 1, "policy": np.tile([0.1, 0.4, 0.3, 0.2], (16, 1))}
    options |= {"behavior": "uniform", "initial_value": 0.5}
    ours, table = td.TD("FrozenLake-v1", network=linear(16, 1), **options), td.TD("FrozenLake-v1", **options)
    assert_array_equal(ours.learn(steps=150).lengths, table.learn(steps=150).lengths)
    assert_allclose(ours.v, table.v, rtol=0, atol=1e-10)


def test_td_1_by_episode_is_the_supervised_gradient_step(interpreted):
    module, episode = curved(), {name: column[4:10] for name, column in log().items()}
    reference = copy.deepcopy(module)
    td.TD(SPACES, network=module, lam=1.0, gamma=1.0, update="episode", alpha=0.1).replay(**episode)
    returns = torch.tensor(episode["rewards"][::-1].cumsum()[::-1].copy())
    ((returns - reference(torch.tensor(episode["observations"]))[:, 0]) ** 2 / 2).sum().backward()
    gradient = torch.cat([parameter.grad.ravel() for parameter in reference.parameters()]).numpy()
    assert_allclose(flat(module), flat(reference) - 0.1 * gradient, rtol=0, atol=1e-12)


def test_no_gradient_flows_through_the_target(interpreted):
    agent = td.TD(td.Spaces(2), network=linear(2, 1), alpha=1.0, gamma=0.9)
    agent.weights = [0, 1]
    with torch.no_grad():
        agent.start(0), agent.step(0.0, 1)
    assert_allclose(agent.weights, [0.9, 1])


class Mirror(nn.Module):
    """The compiled perceptron, written with torch's layers."""

    def __init__(self, sizes, weights):
        super().__init__()
        self.sizes, self.w = sizes, nn.Parameter(torch.tensor(weights))

    def forward(self, x):
        rest = self.w
        for layer, width in enumerate(self.sizes[1:], 2):
            block, rest = rest[: (x.shape[1] + 1) * width].view(-1, width), rest[(x.shape[1] + 1) * width :]
            x = x @ block[:-1] + block[-1]
            if layer < len(self.sizes):
                x = nn.functional.layer_norm(x, [width]) if width >= perceptron.NARROWEST else x
                x = nn.functional.leaky_relu(x)
        return x


@pytest.mark.parametrize("hidden", [(), (7,), (9, 2, 6)])
def test_the_compiled_network_learns_as_torchs_gradients_do(hidden):
    ours = td.Sarsa(SPACES, network=hidden, lam=0.8, seed=0)
    theirs = td.Sarsa(SPACES, network=Mirror((5, *hidden, 3), ours.weights), lam=0.8, seed=0)
    assert_allclose(ours.replay(**log()), theirs.replay(**log()), rtol=0, atol=1e-10)
    assert_allclose(ours.weights, theirs.weights, rtol=0, atol=1e-10)


def test_the_compiled_network_defers_and_follows_a_number_as_torch_does(interpreted):
    options = {"alpha": 0.01, "lam": 0.9, "update": "episode", "seed": 0}
    ours = td.TD(SPACES, network=(4,), **options)
    theirs = td.TD(SPACES, network=Mirror((5, 4, 1), ours.weights), **options)
    ours.replay(**log()), theirs.replay(**log())
    assert_allclose(ours.weights, theirs.weights, rtol=0, atol=1e-10)


def test_auto_does_not_depend_on_the_units_of_rewards_or_observations():
    plain, scaled, given = *(td.Sarsa(SPACES, network=SIZES, lam=0.8, seed=0) for _ in range(2)), log(2000)
    for name in ("observations", "next_observations"):  # the first is all that is seen before it has a scale
        given[name] = given[name] - log(2000)["observations"][0]
    given["rewards"][0] = 0
    plain.replay(**given)
    factors = {"observations": 2.0**20, "next_observations": 2.0**20, "rewards": 2.0**-30}
    scaled.replay(**{name: column * factors.get(name, 1) for name, column in given.items()})
    probe = given["observations"][:5]
    assert_allclose(scaled.values(probe * 2.0**20) * 2.0**30, plain.values(probe), rtol=1e-6)


def test_auto_never_overshoots_even_on_a_steep_module(interpreted):
    module = linear(2, 1)
    agent = td.TD(
        td.Spaces(2), network=nn.Sequential(module, linear(1, 1).requires_grad_(False)), lam=1.0, gamma=1.0
    )
    agent.network[1].weight.fill_(1e4)
    agent.start(0)
    for _ in range(50):
        agent.step(0.0, 0)
    agent.step(3.0, 1, True)
    assert agent.value(0) == pytest.approx(3.0)  # unbounded, 51 visits would move it five times as far


def test_hidden_sizes_pass_the_shared_checks():
    td.check_learner(td.Sarsa, network=SIZES, lam=0.5, skip="converges")


def test_a_module_passes_the_shared_checks(interpreted):
    td.check_learner(td.ActorCritic, network=curved(3, 6, torch.float32), skip=["converges", "ways_agree"])


def test_auto_settles_on_the_true_values_in_the_rewards_unit():
    rewards = np.array([[0.0], [1000.0], [-3000.0]])
    chain = td.MDP(np.array([[[0.1, 0.8, 0.1]], [[0.1, 0.6, 0.3]], [[0.9, 0.05, 0.05]]]), rewards)
    agent = td.Sarsa(chain, network=SIZES, gamma=0.5, lam=0.5, max_episode_steps=50, seed=0)
    agent.learn(steps=400_000)
    assert_allclose(agent.v, td.solve(chain, gamma=0.5).v, atol=100)


def test_actor_critic_balances_the_pole_from_one_stream():
    agent = td.ActorCritic("CartPole-v1", network=(64, 64), seed=0)
    assert agent.learn(steps=60_000).compiled
    weights, value = agent.weights, agent.value(np.zeros(4))
    assert td.evaluate(agent, 10, seed=0).mean >= 400
    assert_array_equal(agent.weights, weights)
    assert agent.value(np.zeros(4)) == value
    assert 50 < value < 120


def test_alpha_can_change_between_auto_and_a_number_without_changing_what_is_known(tmp_path):
    agent, probe = td.ActorCritic(SPACES, network=curved(3), seed=0), log()["observations"]
    agent.replay(**log())
    values = agent.values(probe)
    agent.alpha = 0.0
    agent.replay(**log(seed=1))
    agent.save(tmp_path / "agent.td")
    assert_array_equal(agent.values(probe), values)
    assert_array_equal(td.load(tmp_path / "agent.td", network=curved(3, seed=1)).values(probe), values)


def test_a_module_is_code_and_must_fit_the_saved_arrays(tmp_path):
    agent, path, other = td.TD(SPACES, network=curved(), lam=0.9), tmp_path / "agent.td", linear(5, 1)
    agent.replay(**{name: column[:17] for name, column in log().items()})
    agent.save(path)
    with pytest.raises(ValueError, match=r"network=\.\.\."):
        td.load(path)
    with pytest.raises(ValueError, match="does not fit"):
        td.load(path, network=other)
    assert not flat(other).any()
    copies = td.load(path, network=curved(seed=1)), pickle.loads(pickle.dumps(agent))
    for learner in (agent, *copies):
        learner.replay(**{name: column[17:] for name, column in log().items()})
        assert_array_equal(learner.weights, agent.weights)


def test_a_module_sees_an_image_in_its_shape_and_leaves_torchs_random_state_alone():
    image = gymnasium.spaces.Box(0, 255, (1, 6, 6), np.uint8)
    module = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(32, 2)
    )
    before, weights = torch.get_rng_state(), flat(module)
    agent = td.QLearning(td.Spaces(image, 2), network=module, seed=0)
    agent.start(image.sample()), agent.step(1.0, image.sample())
    module.train()
    assert_array_equal(agent.action_values(image.low), agent.action_values(image.low))
    assert torch.equal(torch.get_rng_state(), before)
    assert not np.array_equal(flat(module), weights)


def test_features_can_feed_a_network(interpreted):
    tiles, options = td.features.Tiles(2, 3), {"alpha": 0.1, "lam": 0.5, "seed": 0}
    theirs = td.Sarsa("MountainCar-v0", features=tiles, **options)
    ours = td.Sarsa("MountainCar-v0", features=tiles, network=linear(len(theirs.weights), 3), **options)
    given = {name: column[..., :2] / 20 if column.ndim > 1 else column for name, column in log().items()}
    assert_allclose(ours.replay(**given), theirs.replay(**given), rtol=0, atol=1e-10)


def test_each_run_of_a_sweep_is_the_run_that_its_seed_gives_alone():
    options = {"network": (64, 64)}
    runs = td.sweep(td.ActorCritic, "CartPole-v1", seeds=2, episodes=20, workers=1, **options).runs
    for seed, score in zip(runs.seed, runs.score, strict=True):
        assert score == pytest.approx(
            td.ActorCritic("CartPole-v1", seed=seed, **options).learn(episodes=20).mean
        )


@pytest.mark.parametrize(
    ("cls", "options"), [(td.TD, {"alpha": 1e5}), (td.ActorCritic, {"alpha": 0.0, "actor_alpha": 1e6})]
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_divergence_is_reported(cls, options):
    module = nn.Sequential(*(nn.Linear(5, 5) for _ in range(6)), nn.Linear(5, 3 if cls.controls else 1))
    with pytest.raises(td.DivergenceError, match="step"):
        cls(SPACES, network=module, **options).replay(**log(200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "big"}, "hidden sizes"),
        ({"network": nn.Linear}, "hidden sizes"),
        ({"network": (64, 0)}, "at least 1"),
        ({"network": (10**7, 10**7)}, "too large"),
        ({"network": nn.Tanh()}, "no parameters"),
        ({"network": nn.Linear(4, 1)}, r"\[rows, 5\] to \[rows, 1\]"),
        ({"network": nn.Linear(5, 2)}, r"gave \[2, 2\]"),
        ({"network": (nn.Linear(5, 1), nn.Linear(5, 1))}, "one module"),
        ({"network": SIZES, "trace": "replacing", "lam": 0.5}, "replacing"),
        ({"network": SIZES, "alpha": td.schedules.VisitCount()}, "VisitCount"),
        ({"network": SIZES, "alpha": "swift"}, "swift"),
        ({"network": SIZES, "initial_value": np.zeros(5)}, "one number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.TD(SPACES, **options)


def test_bad_calls_are_refused():
    agent = td.TD(SPACES, network=SIZES)
    with pytest.raises(ValueError, match="network"):
        agent.replay(**log(), until_converged=True)
    with pytest.raises(ValueError, match="shape"):
        agent.weights = np.zeros(5)
    with pytest.raises(ValueError, match="Identity"):
        td.TD(td.Spaces(gymnasium.spaces.MultiBinary(40)), network=SIZES)


def test_a_nan_late_in_a_long_log_leaves_the_network_as_it_was():
    agent, untouched, bad = *(td.Sarsa(SPACES, network=SIZES, lam=0.8, seed=0) for _ in range(2)), log(1000)
    bad["observations"][700, 2] = np.nan
    with pytest.raises(ValueError, match="finite"):
        agent.replay(**bad)
    assert_array_equal(agent.replay(**log()), untouched.replay(**log()))


def test_the_first_versions_file_still_opens():
    agent = td.load(Path(__file__).parents[1] / "fixtures" / "network.td")
    assert td.evaluate(agent, 5, seed=0).mean >= 400
    assert agent.learn(steps=10).steps == 10


def test_without_torch_hidden_sizes_work_and_the_rest_gives_the_install_command():
    script = """
import sys
sys.modules["torch"] = None
import gymnasium, tdkit as td, tdkit.cli
td.Sarsa("CartPole-v1", network=(8,)), td.PPO("CartPole-v1").value([0, 0, 0, 0])
images = td.Spaces(gymnasium.spaces.Box(0, 255, (16, 16), "uint8"), 2)
for use in (lambda: td.PPO(images), lambda: td.neural.TDLambda):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count('pip install ".[neural]"') == 2
