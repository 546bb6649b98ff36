import copy
import json
import pickle
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal
from ppo_envs import Dials
from torch import nn

import tdkit as td
from tdkit.core import storage
from tdkit.methods.ppo.training import Trainer
from tdkit.methods.ppo.update import Update

SMALL = {"network": (16,), "rollout_steps": 64, "batch_size": 32, "epochs": 2, "seed": 0}
PROBE = np.random.default_rng(0).normal(size=(5, 4))


def learned(agent):
    return np.concatenate(
        [
            array.ravel()
            for name in ("weights", "means", "squares")
            for array in agent._model.state()["networks"][name]
        ]
    )


@pytest.fixture
def lessons(monkeypatch, interpreted):
    """What each update is given: (state, next state, advantage) for every step."""
    seen, improve = [], Trainer._improve

    def spy(self):
        finite, rollout = improve(self), self.rollout
        columns = rollout.present.ravel(), rollout.reached.ravel(), self.update.advantages.advantages
        seen.extend(zip(*(column[rollout.real.ravel()] for column in columns), strict=True))
        return finite

    monkeypatch.setattr(Trainer, "_improve", spy)
    return seen


def fixed(values, action=2):
    """An actor that always takes one action, and a critic that gives these values."""
    actor, critic = nn.Linear(16, 4), nn.Linear(16, 1, bias=False)
    with torch.no_grad():
        actor.weight.zero_(), actor.bias.copy_(100 * torch.eye(4)[action])
        critic.weight.copy_(torch.tensor([[*values, *[0] * (16 - len(values))]]))
    return {"network": (actor, critic), "alpha": 0.0, "normalize": False, "rollout_steps": 10, "epochs": 1}


def dry_lake(mode, kind="sync"):
    options = {"is_slippery": False, "max_episode_steps": 2}
    if mode is None:
        lake = gymnasium.make("FrozenLake-v1", **options)
        return lake if kind == "compiled" else gymnasium.Wrapper(lake)
    return gymnasium.make_vec("FrozenLake-v1", 2, kind, {"autoreset_mode": mode}, **options)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        (None, "compiled"),
        (None, "single"),
        *((mode, kind) for mode in AutoresetMode for kind in ("sync", "async")),
    ],
)
def test_no_autoreset_step_is_learned_from_and_truncation_bootstraps(mode, kind, lessons):
    env = dry_lake(mode, kind)
    agent = td.PPO(env, gamma=1.0, lam=0.0, seed=0, **fixed([50, 2, 3]))
    history = agent.learn(steps=64)
    assert set(lessons) == {(0, 1, -48), (1, 2, 1)}
    assert (history.steps, history.compiled) == (64, kind == "compiled")
    assert history.lengths.tolist() == [2] * 32
    assert history.truncated.all()
    assert td.evaluate(agent, 3).lengths.tolist() == [2] * 3
    env.close()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_termination_stops_bootstrapping_and_credit(mode, lessons):
    env = gymnasium.make_vec(
        "FrozenLake-v1", 2, "sync", {"autoreset_mode": mode}, is_slippery=False, desc=["SFGF"] * 4
    )
    history = td.PPO(env, gamma=1.0, lam=1.0, **fixed([0, 0, 99]) | {"rollout_steps": 24}).learn(steps=48)
    assert {advantage for *_, advantage in lessons} == {1}
    assert set(history.returns) == {1}
    assert not history.truncated.any()


def test_a_vector_wrapper_is_stepped_and_never_mistaken_for_what_it_wraps():
    env = gymnasium.wrappers.vector.TransformReward(gymnasium.make_vec("CartPole-v1", 2), lambda r: 2 * r)
    agent = td.PPO(env, **SMALL)
    history = agent.learn(episodes=5)
    assert_array_equal(history.returns, 2 * history.lengths)
    with pytest.raises(ValueError, match="env="):
        td.evaluate(agent)


@pytest.mark.usefixtures("interpreted")
def test_an_environment_that_gives_no_mask_is_refused_when_masks_are_asked_for():
    with pytest.raises(ValueError, match="action_mask"):
        td.PPO(dry_lake(None), mask_actions=True, **SMALL).learn(steps=1)


def test_it_balances_the_pole():
    agent = td.PPO("CartPole-v1", seed=0)
    assert agent.learn(steps=16_000).compiled
    assert td.evaluate(agent, 20, seed=0).mean >= 475


class Aim(gymnasium.Env):
    """The best action is 10 + 4x, and anything follows the end."""

    observation_space = spaces.Dict(x=spaces.Box(-1, 1, (1,)), noise=spaces.Discrete(2))
    action_space = spaces.Box(4, 16, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return {"x": self.x, "noise": 0}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return (
            {"x": self.x * np.nan, "noise": 1},
            -abs(action.item() - 10 - 4 * self.x.item()),
            True,
            False,
            {},
        )


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_it_learns_continuous_actions_within_their_bounds(mode):
    env = gymnasium.vector.SyncVectorEnv([Aim] * 8, autoreset_mode=mode)
    agent = td.PPO(env, **SMALL | {"rollout_steps": 128, "alpha": 0.01})
    agent.learn(episodes=2500)
    for x in (-0.5, 0.5):
        assert agent.act({"x": [x], "noise": 0}).item() == pytest.approx(10 + 4 * x, abs=0.7)


def test_it_finds_the_exact_policy_and_values_in_the_rewards_unit():
    transitions = np.random.default_rng(0).dirichlet(np.ones(4), (4, 3))
    mdp = td.MDP(transitions, 1000 * np.eye(4)[:, :3] + [0, 0, 300])
    agent, exact = (
        td.PPO(
            mdp, gamma=0.5, max_episode_steps=5, entropy=0, **SMALL | {"rollout_steps": 256, "alpha": 0.01}
        ),
        td.solve(mdp, gamma=0.5),
    )
    agent.learn(steps=8000)
    assert_allclose(td.solve(mdp, gamma=0.5, policy=agent).v, exact.v)
    assert_allclose(agent.v, exact.v, rtol=0.1)
    assert_allclose(agent.policy(explore=True)[1], agent.probabilities(1), rtol=1e-4)
    judged = td.solve(mdp, gamma=1.0, horizon=5, policy=exact.policy)
    assert td.assess(agent).reached == pytest.approx(judged.start_value)


class Strict(gymnasium.Wrapper):
    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return self.env.step(action)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.usefixtures("interpreted")
def test_masks_are_obeyed(mode):
    options = {"wrappers": [Strict], "max_episode_steps": 7, "vector_kwargs": {"autoreset_mode": mode}}
    env = "Taxi-v4" if mode is None else gymnasium.make_vec("Taxi-v4", 2, **options)
    agent = td.PPO(env, mask_actions=True, entropy=0.1, **SMALL)
    played = np.append(agent.learn(episodes=20).returns, td.evaluate(agent, 2, explore=True).returns)
    assert played.min() >= -200  # each forbidden pick-up would cost 10
    assert agent.act(3, mask=[0, 0, 0, 0, 1, 0]) == 4
    with pytest.raises(ValueError, match="mask="):
        agent.act(3)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_seed_fixes_the_result_through_chunks_saves_copies_and_reading(env, tmp_path):
    options = SMALL | {"alpha": td.schedules.Linear(0.01, 0.001, steps=500), "max_episode_steps": 30}
    before, threads = torch.get_rng_state(), torch.get_num_threads()
    whole, first = td.PPO(env, **options), td.PPO(env, **options)
    returns = whole.learn(steps=500).returns
    early = np.concatenate([first.learn(steps=steps).returns for steps in (1, 0, 63, 139)])
    first.act(first.problem.observations.space.sample()), td.evaluate(first, 2)
    first.save(tmp_path / "agent.td")
    torch.set_num_threads(3)
    for agent in (td.load(tmp_path / "agent.td"), copy.copy(first), pickle.loads(pickle.dumps(first)), first):
        assert_array_equal(np.append(early, agent.learn(steps=297).returns), returns)
        assert_array_equal(learned(agent), learned(whole))
    assert torch.get_num_threads() == 3
    torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), before)
    assert not np.array_equal(td.PPO(env, **options | {"seed": 1}).learn(steps=500).returns, returns)


def test_budgets_are_exact_on_gymnasiums_own_batched_environment(tmp_path):
    agent = td.PPO(gymnasium.make_vec("CartPole-v1", 4), **SMALL)
    assert (agent.learn(steps=101).steps, agent.total_steps) == (101, 101)
    history = agent.learn(episodes=7)
    assert len(history.returns) == 7
    assert_array_equal(history.returns, history.lengths)
    agent.save(tmp_path / "agent.td")
    for code in ({}, {"env": gymnasium.make_vec("CartPole-v1", 4, "sync")}):
        loaded = td.load(tmp_path / "agent.td", **code)
        assert_array_equal(loaded.values(PROBE), agent.values(PROBE))
        assert loaded.learn(steps=100).steps == 100


def test_credit_does_not_cross_a_reset_by_another_user_of_the_environment(lessons):
    env = dry_lake(None)
    agent = td.PPO(env, gamma=1.0, lam=1.0, **fixed([50, 2, 3]) | {"rollout_steps": 3})
    agent.learn(steps=1)
    td.PPO(env, **fixed([0])).learn(steps=2)
    agent.learn(steps=2)
    assert lessons == [(0, 1, -48), (0, 1, -47), (1, 2, 1)]


def log_chances_and_entropies(outputs, rollout, log_spread):
    actions = torch.tensor(rollout.actions).flatten(0, 1)
    if actions.is_floating_point():
        heads = torch.distributions.Normal(outputs, log_spread.exp())
        return heads.log_prob(actions).sum(1), heads.entropy().sum(1)
    outputs = outputs.masked_fill(~torch.tensor(rollout.masks).flatten(0, 1), -1e9)
    heads = [torch.distributions.Categorical(logits=part) for part in outputs.split([4, 3], dim=1)]
    return sum(head.log_prob(actions[:, i]) for i, head in enumerate(heads)), sum(h.entropy() for h in heads)


@pytest.mark.parametrize("continuous", [False, True])
def test_an_update_is_torchs_adam_on_the_clipped_objective(continuous):
    """Autograd differentiates the loss as the paper writes it. Five epochs move ratios past the clip."""
    torch.manual_seed(0)
    env, inputs, outputs = (gymnasium.make("Pendulum-v1"), 3, 1) if continuous else (Dials(), 3, 7)
    modules = nn.Linear(inputs, outputs), nn.Linear(inputs, 1)
    actor, critic = theirs = nn.ModuleList(copy.deepcopy(modules))
    options = {"rollout_steps": 40, "epochs": 5, "alpha": 0.05, "entropy": 0.1, "normalize": False, "seed": 0}
    agent = td.PPO(env, network=modules, mask_actions=not continuous, **options)
    agent.learn(steps=40)
    rollout, log_spread = agent._trainer.rollout, torch.tensor([-0.5], requires_grad=True)
    x, reached = (torch.tensor(rows).flatten(0, 1).float() for rows in (rollout.present, rollout.reached))
    with torch.no_grad():
        values, next_values = (critic(rows).reshape(rollout.real.shape).numpy() for rows in (x, reached))
        old, _ = log_chances_and_entropies(actor(x), rollout, log_spread)
    ends = {"terminated": rollout.terminated, "truncated": rollout.truncated, "gamma": 0.99, "lam": agent.lam}
    gains = td.returns.gae(rewards=rollout.rewards, values=values, next_values=next_values, **ends)
    targets = torch.tensor(gains + values).flatten()
    explained, gains = (
        1 - gains.var() / (gains + values).var(),
        torch.tensor((gains - gains.mean()) / gains.std()),
    )
    parameters = [*theirs.parameters(), log_spread]
    optimizer = torch.optim.Adam(parameters, lr=0.05, eps=1e-5)
    for _ in range(5):
        logs, entropies = log_chances_and_entropies(actor(x), rollout, log_spread)
        ratios = (logs - old).exp()
        objective = torch.minimum(ratios * gains.flatten(), ratios.clamp(0.8, 1.2) * gains.flatten())
        loss = (0.5 * (critic(x)[:, 0] - targets) ** 2 - objective - 0.1 * entropies).mean()
        optimizer.zero_grad(), loss.backward()
        nn.utils.clip_grad_norm_(parameters, 0.5), optimizer.step()
    for ours, expected in zip(nn.ModuleList(modules).parameters(), theirs.parameters(), strict=True):
        assert_allclose(ours.detach(), expected.detach(), atol=1e-4)
    expected = {
        "loss": loss.item(),
        "entropy": entropies.mean().item(),
        "kl": (ratios - 1 - ratios.log()).mean().item(),
        "clipped": ((ratios - 1).abs() > 0.2).float().mean().item(),
        "explained_variance": explained,
    }
    assert agent.diagnostics == pytest.approx(expected, rel=1e-3)
    assert 0 < agent.diagnostics["clipped"] < 1
    assert {type(value) for value in agent.diagnostics.values()} == {float}


def test_modules_may_share_layers_and_are_needed_again_to_load(tmp_path):
    def pair():
        trunk = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
        return nn.Sequential(trunk, nn.Linear(8, 2)), nn.Sequential(trunk, nn.Linear(8, 1))

    agent, path = td.PPO("CartPole-v1", **SMALL | {"network": pair()}), tmp_path / "agent.td"
    agent.learn(steps=200), agent.save(path)
    with pytest.raises(ValueError, match="network="):
        td.load(path)
    loaded = td.load(path, network=pair(), device="cpu")
    assert_array_equal(loaded.learn(steps=200).returns, agent.learn(steps=200).returns)
    assert_array_equal(learned(loaded), learned(agent))


def test_ctrl_c_in_an_update_loses_nothing(monkeypatch):
    agent, untouched = td.PPO("CartPole-v1", **SMALL), td.PPO("CartPole-v1", **SMALL)
    descend, calls = Update.descend, []

    def interrupted(*arguments):
        calls.append(descend(*arguments))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(Update, "descend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(steps=300)
    agent.learn(steps=300 - agent.total_steps), untouched.learn(steps=300)
    assert_array_equal(learned(agent), learned(untouched))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_anywhere_leaves_it_usable(tmp_path):
    agent = td.PPO("CartPole-v1", **SMALL | {"epochs": 1})
    agent.learn(steps=100)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in np.linspace(0.002, 0.02, 25):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, delay, 0.5)
            agent.learn(steps=10**9)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert torch.is_grad_enabled()
        agent.save(tmp_path / "agent.td")
        history = td.load(tmp_path / "agent.td").learn(episodes=2)
        assert_array_equal(history.returns, history.lengths)
    signal.signal(signal.SIGALRM, handler)


def test_divergence_is_reported_and_the_last_finite_weights_are_kept():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 1e300)
    agent = td.PPO(env, normalize=False, **SMALL)
    with pytest.raises(td.DivergenceError, match="step 64"), np.errstate(all="ignore"):
        agent.learn(steps=100)
    assert np.isfinite(learned(agent)).all()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {"alpha": -1}, "alpha"),
        ("CartPole-v1", {"alpha": td.schedules.VisitCount()}, "alpha"),
        ("CartPole-v1", {"clip": 0}, "clip"),
        ("CartPole-v1", {"network": None}, "network"),
        ("CartPole-v1", {"network": nn.Linear(4, 3)}, r"\[rows, 2\]"),
        ("CartPole-v1", {"device": "toaster"}, "device='toaster'"),
        ("CartPole-v1", {"device": "meta"}, "device='meta'"),
        ("CartPole-v1", {"rollout_steps": 10**15}, "too large"),
        (td.Spaces(3), {}, "actions"),
        (td.Spaces(3, spaces.MultiBinary(40)), {"joint_actions": True}, "65,536"),
        ("CartPole-v1", {"network": "cnn"}, "images"),
        (dry_lake(AutoresetMode.NEXT_STEP), {"num_envs": 3}, "vector of 2"),
        (dry_lake(AutoresetMode.NEXT_STEP), {"max_episode_steps": 1}, "make_vec"),
    ],
)
def test_bad_options_are_refused(env, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.PPO(env, **options)


@pytest.mark.usefixtures("interpreted")
def test_bad_calls_are_refused():
    broken = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: np.nan)
    for call, message in [
        (lambda: td.PPO(broken).learn(steps=1), "reward"),
        (lambda: td.PPO(td.Spaces(2, 2)).learn(steps=1), "no environment"),
        (lambda: td.PPO(td.MDP(np.ones((1, 1, 1)), [[0]])).learn(episodes=1), "never ends"),
        (lambda: td.PPO("CartPole-v1").act([0, 0, np.nan, 0]), "finite"),
        (lambda: td.PPO("Pendulum-v1").policy(), "discrete"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["rollout"].update(filled=10**6),
        lambda state: state["rollout"].update(counted=-1),
        lambda state: state["rollout"]["actions"].fill(7),
        lambda state: state["rollout"]["present"].fill(16),
        lambda state: state["twins"][0]["present"].fill(-1),
        lambda state: state["twins"][1].update({"world.twin.state": 99}),
        lambda state: state["model"]["networks"]["weights"].pop(),
        lambda state: state["model"]["networks"]["weights"][0].fill(np.nan),
        lambda state: state["model"].update(spread=0),
        lambda state: state.pop("model"),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_a_damaged_file_is_refused(damage, tmp_path):
    agent, path = td.PPO("FrozenLake-v1", **SMALL), tmp_path / "agent.td"
    agent.learn(steps=20), agent.save(path)
    kind, content, _ = storage.read(path)
    damage(content["state"])
    storage.write(path, kind, content)
    with pytest.raises(ValueError, match=r"saved|damaged"):
        td.load(path)


def test_the_first_versions_file_still_opens():
    agent = td.load(Path(__file__).parents[1] / "fixtures" / "ppo.td")
    assert td.evaluate(agent, 5, seed=0).mean >= 400
    with torch.no_grad():  # the caller's setting must not stop it
        assert agent.learn(steps=300).steps == 300


def test_the_command_line_and_sweeps_take_it(run):
    status, printed, _ = run(
        "learn CartPole-v1 --algorithm ppo --steps 300 --network 16 --seed 0 --save a.td --json"
    )
    assert (status, json.loads(printed)["steps"]) == (0, 300)
    assert json.loads(run("evaluate a.td --episodes 3 --json")[1])["mean"] > 0
    options = {name: value for name, value in SMALL.items() if name != "seed"}
    runs = td.sweep(
        td.PPO, "CartPole-v1", grid={"clip": [0.1]}, seeds=2, episodes=9, workers=1, **options
    ).runs
    alone = td.PPO("CartPole-v1", clip=0.1, seed=runs.seed[1], **options)
    assert runs.score[1] == pytest.approx(alone.learn(episodes=9).mean)
