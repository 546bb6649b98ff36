"""SARSA and Q-learning on tables, against a tuned JAX scan and a hand-written NumPy loop."""

from harness import fused, race, row

# isort: split
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import rlax

import tdkit as td

EPSILON, ALPHA, GAMMA, STEPS = 0.1, 0.1, 0.99, 4_000_000
SETTINGS = {"epsilon": EPSILON, "alpha": ALPHA, "gamma": GAMMA, "seed": 0}


def initial_q(env):
    """Nearly zero: the noise breaks the peers' argmax ties, without which FrozenLake is never learned."""
    return 1e-6 * np.random.default_rng(0).random((env.observation_space.n, env.action_space.n))


def tables(env):
    """`P` as [state, action, outcome] arrays, and the start states, which are equally likely."""
    model = env.unwrapped.P
    shape = (
        len(model),
        len(model[0]),
        max(len(outcomes) for row in model.values() for outcomes in row.values()),
    )
    cdf, reward = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    successor, terminal = np.zeros(shape, np.int32), np.zeros(shape, bool)
    for s, a in np.ndindex(shape[:2]):
        chances, *columns = zip(*model[s][a], strict=True)
        k = len(chances)
        cdf[s, a, : k - 1] = np.cumsum(chances)[:-1]
        successor[s, a, :k], reward[s, a, :k], terminal[s, a, :k] = columns
    return (
        cdf,
        successor,
        reward,
        terminal,
        np.flatnonzero(env.unwrapped.initial_state_distrib).astype(np.int32),
    )


def jax_scan(id, sarsa):
    env = gymnasium.make(id)
    cdf, successor, reward, terminal, starts = map(jnp.asarray, tables(env))
    (_, actions, outcomes), limit = cdf.shape, env.spec.max_episode_steps or 2**31 - 1

    def act(values, u):  # one uniform decides whether to explore, and how
        explored = jnp.minimum((u * (actions / EPSILON)).astype(jnp.int32), actions - 1)
        return jnp.where(u < EPSILON, explored, values.argmax())

    def step(carry, u):  # rows are read after the write and carried, so XLA updates q in place
        q, values, s, a, t = carry
        k = (u[0] >= cdf[s, a]).sum() if outcomes > 1 else 0
        s2, r, end = successor[s, a, k], reward[s, a, k], terminal[s, a, k]
        ahead, discount = q[s2], jnp.where(end, 0.0, GAMMA)
        if sarsa:
            error = rlax.sarsa(values, a, r, discount, ahead, act(ahead, u[1]))
        else:
            error = rlax.q_learning(values, a, r, discount, ahead)
        q = q.at[s, a].add(ALPHA * error, mode="promise_in_bounds")
        done = end | (t + 1 >= limit)
        s = jnp.where(done, starts[(u[2] * len(starts)).astype(jnp.int32)], s2)
        return (q, q[s], s, act(q[s], u[1]), jnp.where(done, 0, t + 1)), None

    def block(carry, key):  # random numbers in bulk are far cheaper than a split per step
        return jax.lax.scan(step, carry, jax.random.uniform(key, (5000, 3)))[0], None

    def train(key):
        q = jnp.asarray(initial_q(env))
        carry = q, q[0], starts[0], jnp.int32(0), jnp.int32(0)
        return jax.lax.scan(block, carry, jax.random.split(key, STEPS // 5000))[0][0]

    key = jax.random.key(0)
    compiled = jax.jit(train).lower(key).compile()
    return lambda: compiled(key).block_until_ready()


def numpy_loop(env, steps):
    random, q, actions = np.random.default_rng(0), initial_q(env), int(env.action_space.n)

    def act(s):
        return int(random.integers(actions) if random.random() < EPSILON else q[s].argmax())

    s = env.reset(seed=0)[0]
    a = act(s)
    for _ in range(steps):
        s2, r, terminated, truncated, _ = env.step(a)
        a2 = act(s2)
        q[s, a] += ALPHA * (r + GAMMA * (0.0 if terminated else q[s2, a2]) - q[s, a])
        s, a = s2, a2
        if terminated or truncated:
            s = env.reset()[0]
            a = act(s)


def compare(id):
    env = gymnasium.make(id)
    for cls in (td.Sarsa, td.QLearning):
        job = id, cls is td.Sarsa
        ours, theirs = race(lambda cls=cls: cls(id, **SETTINGS).learn(steps=STEPS), jax_scan(*job))
        theirs = min(theirs, fused(jax_scan, *job))
        row(f"{cls.__name__}, {id}, a step", ours / STEPS, "JAX scan", theirs / STEPS)
    runs = [lambda lam=lam: td.Sarsa(id, lam=lam, **SETTINGS).learn(steps=STEPS) for lam in (0.9, 0)]
    traced, plain = race(*runs)
    row(f"Sarsa(λ = 0.9), {id}, a step", traced / STEPS, "tdkit at λ = 0", plain / STEPS)
    wrapped, steps = gymnasium.Wrapper(env), 30_000
    ours, theirs = race(
        lambda: td.Sarsa(wrapped, **SETTINGS).learn(steps=steps), lambda: numpy_loop(wrapped, steps)
    )
    row(f"Sarsa, {id} stepped in Python", ours / steps, "NumPy loop", theirs / steps)


if __name__ == "__main__":
    for id in ("CliffWalking-v1", "FrozenLake8x8-v1", "Taxi-v4"):
        compare(id)
