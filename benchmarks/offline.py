"""Learning and judging from a log: `python benchmarks/offline.py [sepsis coverage control table race]`.

`sepsis` needs the package icu-sepsis, and `race` needs mushroom-rl and d3rlpy.
"""

import sys
from functools import partial

import harness
import numpy as np

import tdkit as td

SEEDS = range(200, 205)  # the defaults were chosen on seeds below 200


def sepsis_problem():
    """ICU-Sepsis as a td.MDP, and its clinicians' policy."""
    import gymnasium
    import icu_sepsis  # noqa: F401

    env = gymnasium.make("Sepsis/ICU-Sepsis-v2").unwrapped
    tables, clinicians = env.dynamics, env.expert_policy.copy()
    clinicians[713:] = 1 / 25
    return td.MDP(tables["tx_mat"], tables["r_mat"], tables["d_0"], [713, 714, 715]), clinicians


def sepsis():
    problem, clinicians = sepsis_problem()
    print(f"Clinicians: {td.solve(problem, gamma=1.0, policy=clinicians).start_value:.4f}")
    for episodes, seeds in ((2000, range(200, 230)), (20_000, SEEDS)):
        for seed in seeds:
            log = td.record(clinicians, problem, episodes=episodes, seed=seed)
            agent = td.FittedQ(td.Spaces(716, 25), gamma=1.0, seed=seed).fit(log)
            true = td.solve(problem, gamma=1.0, policy=agent).start_value
            print(f"{episodes:,} episodes: worth {true:.4f}. Estimate: {agent.estimate_}", flush=True)


def random_problem(random):
    """A problem of 5 to 40 states with a few outcomes for each action, and a discount for it."""
    states, actions = random.integers(5, 41), random.integers(2, 6)
    chances = random.dirichlet(np.full(states, 3 / states), (states, actions))
    ending = random.uniform(0.03, 0.3, (states, actions, 1))
    transitions = np.zeros((states + 1, actions, states + 1))
    transitions[:states] = np.concatenate([chances * (1 - ending), ending], axis=2)
    rewards = random.normal(size=transitions.shape) + random.normal(size=(states + 1, actions, 1))
    return td.MDP(transitions, rewards, terminal=[states]), random.choice([0.9, 0.99, 1.0])


def coverage():
    for episodes in (50, 200, 1000):
        found = {"a given policy": [], "estimate_": []}
        for seed in range(200, 300):
            random = np.random.default_rng(seed)
            problem, gamma = random_problem(random)
            states, actions = problem.observation_space.n, problem.action_space.n
            behavior = random.dirichlet(np.full(actions, 3.0), states)
            policy = random.dirichlet(np.full(actions, 0.3), states)
            log = td.record(behavior, problem, episodes=episodes, seed=seed, max_episode_steps=20)
            agent = td.FittedQ(problem, gamma=gamma, seed=seed).fit(log)
            guesses = td.estimate(policy, log, spaces=problem, gamma=gamma), agent.estimate_
            for rows, judged, guess in zip(found.values(), (policy, agent), guesses, strict=True):
                true = td.solve(problem, gamma=gamma, policy=judged).start_value
                rows.append((guess.low <= true <= guess.high, guess.high - guess.low, guess.value - true))
        for name, rows in found.items():
            covered, widths, errors = np.array(rows).T
            print(
                f"{episodes:,} episodes, {name}: {covered.sum():.0f} of 100 cover, {np.isinf(widths).sum()} "
                f"are infinite. Median width {np.median(widths):.3g}, error {np.median(abs(errors)):.3g}",
                flush=True,
            )


def control():
    for seed in SEEDS:
        log = td.record("uniform", "CartPole-v1", steps=20_000, seed=seed)
        agent = td.FittedQ("CartPole-v1", seed=seed).fit(log)
        played = td.evaluate(agent, episodes=20, seed=seed).mean
        print(f"CartPole: return {played:.0f}. Estimate: {agent.estimate_}", flush=True)


def table():
    problem, clinicians = sepsis_problem()
    log = td.record(clinicians, problem, steps=200_000, seed=100)
    agent = td.FittedQ(td.Spaces(716, 25), gamma=1.0, seed=0)
    print(
        "FittedQ with its interval, on 200,000 rows:",
        harness.duration(harness.best(lambda: agent.fit(log), 3)),
    )


def _played(act):
    return td.evaluate(act, episodes=10, env="CartPole-v1", seed=0).mean


def _mushroom(log, seed):
    """MushroomRL's FQI with extra trees, as in its examples. Each yield follows ten more iterations."""
    from mushroom_rl.algorithms.value import FQI
    from mushroom_rl.core import MDPInfo
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils import spaces
    from sklearn.ensemble import ExtraTreesRegressor

    info = MDPInfo(spaces.Box(-np.inf, np.inf, (4,)), spaces.Discrete(2), 0.99, 500)
    trees = {"n_estimators": 20, "min_samples_split": 5, "min_samples_leaf": 2, "random_state": seed}
    shapes = {"input_shape": (4,), "n_actions": 2}
    agent = FQI(info, EpsGreedy(0.0), ExtraTreesRegressor, 10, shapes | trees, quiet=True)
    last = log["terminated"] | log["truncated"]
    columns = log["observations"], log["actions"][:, None], log["rewards"], log["next_observations"]
    rows = list(zip(*columns, log["terminated"], last, strict=True))
    while True:
        agent.fit(rows)
        yield lambda observation: int(agent.approximator.predict(observation[None]).argmax())


def _d3rlpy(log, seed, method):
    """One of d3rlpy's methods, tuned for speed: a small network, larger steps and a quicker target."""
    import d3rlpy

    d3rlpy.seed(seed)
    columns = [log[name] for name in ("observations", "actions", "rewards", "terminated", "truncated")]
    dataset = d3rlpy.dataset.MDPDataset(*columns)
    agent = getattr(d3rlpy.algos, method)(
        learning_rate=1e-3,
        batch_size=128,
        target_update_interval=100,
        encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    ).create()
    silent = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
    for _ in agent.fitter(dataset, n_steps=10**6, n_steps_per_epoch=250, **silent):
        yield lambda observation: int(agent.predict(observation[None])[0])


def _time_to(goal, policies, patience):
    """The time spent learning until a policy's return reaches `goal`, and the best return by then."""
    spent = reached = 0
    while reached < goal and spent < patience:
        began = harness.clock()
        policy = next(policies)
        spent += harness.clock() - began
        reached = max(reached, _played(policy))
    return spent, reached


def race(seeds=SEEDS[:3], peers=("DQN", "CQL", "FQI"), patience=15):
    """To a return of 400 on CartPole. A peer is stopped as soon as it gets there, which needs a simulator."""
    import mushroom_rl.algorithms.value  # noqa: F401

    next(_d3rlpy(td.record("uniform", "CartPole-v1", steps=500), 0, "DQNConfig"))  # its imports are not timed
    for seed in seeds:
        log = td.record("uniform", "CartPole-v1", steps=20_000, seed=seed)
        agent = td.FittedQ("CartPole-v1", seed=seed)
        ours = harness.best(partial(agent.fit, log), repeats=1)
        print(f"Seed {seed}, tdkit: {_played(agent):.0f} in {harness.duration(ours)}")
        runs = {
            "DQN": _d3rlpy(log, seed, "DQNConfig"),
            "CQL": _d3rlpy(log, seed, "DiscreteCQLConfig"),
            "FQI": _mushroom(log, seed),
        }
        for name in peers:
            theirs, reached = _time_to(400, runs[name], patience)
            print(f"Seed {seed}, {name}: {reached:.0f} in {theirs:.3g} s, {theirs / ours:.1f}×", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["sepsis", "coverage", "control", "table", "race"]:
        globals()[name]()
