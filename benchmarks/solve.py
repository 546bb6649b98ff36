"""`td.solve` against QuantEcon's best method, to 1e-6, with both models already built.

python benchmarks/solve.py [--quick]
"""

import sys
from functools import partial

import harness  # first: sets the thread counts

# isort: split
import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_array

import tdkit as td
from tdkit.envs.problem import Problem

GAMMA, TOLERANCE = 0.99, 1e-6
PEER_METHODS = [("mpi", 5), ("mpi", 20), ("mpi", 80)]


def random_mdp(states, actions, successors=5):
    rng = np.random.default_rng(0)
    shape = states * actions, successors
    columns = np.sort(rng.integers(states - successors + 1, size=shape)) + np.arange(successors)
    chances = rng.dirichlet(np.ones(successors), shape[0])
    matrix = csr_array((chances.ravel(), columns.ravel(), np.arange(shape[0] + 1) * successors))
    matrix.resize(shape[0], states)
    return td.MDP(matrix, rng.random((states, actions)))


def lake(size):
    return td.MDP.from_env(gymnasium.make("FrozenLake-v1", desc=generate_random_map(size, 0.95, seed=0)))


def for_quantecon(env):
    """The same problem, with one more state that absorbs finished episodes if there are any."""
    model = Problem(env).model()
    states, actions, pairs = model.states, model.actions, model.states * model.actions
    extra = int(model.episodic)
    rows = np.append(model.pairs, [pairs] * extra).astype(np.int32)
    columns = np.append(np.where(model.ends, states, model.targets), [states] * extra).astype(np.int32)
    matrix = csr_array(
        (np.append(model.probabilities, [1] * extra), (rows, columns)), (pairs + extra, states + extra)
    )
    rewards = np.append(model.mean_rewards, [0] * extra)
    return DiscreteDP(rewards, matrix, GAMMA, *np.divmod(np.arange(pairs + extra), actions))


def compare(job, env, methods=PEER_METHODS, calls=1):
    peer = for_quantecon(env)
    ours = partial(td.solve, env, gamma=GAMMA, tolerance=TOLERANCE)
    caps = {"pi": 250, "vi": 100_000, "mpi": 100_000}  # its policy iteration can cycle among ties
    theirs = [partial(peer.solve, name, epsilon=TOLERANCE, max_iter=caps[name], k=k) for name, k in methods]
    v = ours().v
    np.testing.assert_allclose(v, theirs[0]().v[: len(v)], rtol=0, atol=2 * TOLERANCE)
    runs = [harness.repeated(run, calls) for run in (ours, *theirs)]
    time, *times = np.divide(harness.race(*runs, repeats=3), calls)
    name, sweeps = methods[np.argmin(times)]
    harness.row(job, time, f"QuantEcon {name}" + f", {sweeps} sweeps" * bool(sweeps), min(times))


def main(quick=False):
    compare("solve, 100,000 states", random_mdp(100_000, 4), [("mpi", 3), *PEER_METHODS[:2]])
    compare("solve, Taxi", "Taxi-v4", [("vi", 0), *PEER_METHODS])
    compare("the same, called again and again", "Taxi-v4", [("vi", 0), *PEER_METHODS], calls=20)
    compare("solve, FrozenLake 8×8", "FrozenLake8x8-v1", [("pi", 0), *PEER_METHODS])
    if not quick:
        compare("solve, FrozenLake 300×300", lake(300))
        compare("solve, 2,000 states and 500 actions", random_mdp(2000, 500))
        compare("solve, 1,000,000 states", random_mdp(1_000_000, 4), PEER_METHODS[:1])


if __name__ == "__main__":
    main("--quick" in sys.argv)
