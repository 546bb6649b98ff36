"""Dense TD(λ) by `replay`, against tuned JAX and against only reading the two input arrays."""

from harness import fused, race, row

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

import tdkit as td

ALPHA, GAMMA, LAMBDA = 0.01, 0.99, 0.9
jax.config.update("jax_enable_x64", True)


def stream(size):
    random, rows = np.random.default_rng(0), min(1_000_000, 2**24 // size)
    return random.normal(size=(rows + 1, size)) / size**0.5, random.normal(size=rows)


def jax_scan(size, by_dot):
    """It reads one array, where `replay` is given two."""

    def train(x, rewards):
        def step(carry, t):
            w, z = carry
            change = GAMMA * x[t + 1] - x[t]
            delta = rewards[t] + (w @ change if by_dot else jnp.sum(w * change))
            z = GAMMA * LAMBDA * z + x[t]
            return (w + ALPHA * delta * z, z), None

        return jax.lax.scan(step, (jnp.zeros(x.shape[1]),) * 2, jnp.arange(len(rewards)))[0][0]

    arrays = [jnp.asarray(array) for array in stream(size)]
    compiled = jax.jit(train).lower(*arrays).compile()
    return lambda: np.asarray(compiled(*arrays))


def compare(size):
    x, rewards = stream(size)
    rows = len(rewards)
    now, after, never = x[:-1].copy(), x[1:].copy(), np.zeros(rows, bool)
    spaces = td.Spaces(Box(-np.inf, np.inf, (size,)))

    def ours():
        critic = td.TD(spaces, features=td.features.Identity(), alpha=ALPHA, gamma=GAMMA, lam=LAMBDA)
        critic.replay(observations=now, rewards=rewards, next_observations=after, terminated=never)
        return critic.weights

    peers = [jax_scan(size, by_dot) for by_dot in (False, True)]
    np.testing.assert_allclose(ours(), peers[0](), atol=1e-9)
    mine, reading, *theirs = race(ours, lambda: np.vdot(now, after), *peers)
    theirs += [fused(jax_scan, size, by_dot) for by_dot in (False, True)]
    row(f"TD(λ) by replay, {size} features, a row", mine / rows, "JAX scan", min(theirs) / rows)
    row("the same", mine / rows, "reading its input", reading / rows)


if __name__ == "__main__":
    for size in (16, 256, 4096):
        compare(size)
