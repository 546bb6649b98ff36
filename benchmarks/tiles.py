"""SARSA(λ) on MountainCar with 8 tilings, against JAX at its best: 64 seeds at once, marking by mask."""

from harness import fused, race, row

# isort: split
import jax
import jax.numpy as jnp
import numpy as np

import tdkit as td

TILINGS, TILES, ACTIONS, LIMIT = 8, 8, 3, 200
EPSILON, ALPHA, GAMMA, LAMBDA = 0.1, 0.1 / TILINGS, 0.99, 0.9
SIZE, STEPS = TILINGS * TILES**2, 512_000
LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
SCALE = (TILES - 1 + 0.999 / TILINGS) / (HIGH - LOW)
OFFSET = np.arange(TILINGS)[:, None] * np.array([1, 3]) % TILINGS / TILINGS


def jax_scan(dutch, seeds, by_mask):
    def observe(w, position, velocity, u):
        cells = ((jnp.stack([position, velocity]) - LOW) * SCALE + OFFSET).astype(jnp.int32)
        tiles = cells[:, 0] * TILES + cells[:, 1] + np.arange(TILINGS) * TILES**2
        values = w.reshape(ACTIONS, SIZE).at[:, tiles].get(mode="promise_in_bounds").sum(axis=1)
        explored = jnp.minimum((u * (ACTIONS / EPSILON)).astype(jnp.int32), ACTIONS - 1)
        a = jnp.where(u < EPSILON, explored, values.argmax())
        return tiles + a * SIZE, a, values[a]

    def add(array, x, amount):
        if by_mask:
            hit = x[None, :, None] == jnp.arange(ACTIONS * SIZE).reshape(ACTIONS, TILINGS, -1)
            return array + jnp.where(hit.ravel(), amount, 0.0)
        return array.at[x].add(amount, unique_indices=True, mode="promise_in_bounds")

    def step(carry, u):
        w, z, position, velocity, x, a, old, t = carry
        velocity = jnp.clip(velocity + (a - 1) * 0.001 - 0.0025 * jnp.cos(3 * position), -0.07, 0.07)
        position = jnp.clip(position + velocity, -1.2, 0.6)
        velocity = jnp.where((position <= -1.2) & (velocity < 0), 0.0, velocity)
        end = (position >= 0.5) & (velocity >= 0)
        x2, a2, ahead = observe(w, position, velocity, u[0])
        q = w[x].sum()
        delta = -1 + jnp.where(end, 0.0, GAMMA * ahead) - q
        z = z * jnp.where(t == 0, 0.0, GAMMA * LAMBDA)
        if dutch:
            z = add(z, x, 1 - ALPHA * z[x].sum())
            w = add(w + ALPHA * (delta + q - old) * z, x, -ALPHA * (q - old))
        else:
            z = add(z, x, 1.0)
            w = w + ALPHA * delta * z
        start, done = -0.6 + 0.2 * u[1], end | (t + 1 >= LIMIT)
        fresh, onward = (
            (start, 0.0, *observe(w, start, 0.0, u[0]), 0),
            (position, velocity, x2, a2, ahead, t + 1),
        )
        return (w, z, *(jnp.where(done, *pair) for pair in zip(fresh, onward, strict=True))), None

    def train(key):
        w, start, still = jnp.zeros(ACTIONS * SIZE), jnp.float32(-0.5), jnp.float32(0)
        carry = w, w, start, still, *observe(w, start, still, jnp.float32(1)), jnp.int32(0)
        return jax.lax.scan(step, carry, jax.random.uniform(key, (STEPS // seeds, 2)))[0][0]

    key = jax.random.split(jax.random.key(0), seeds) if seeds > 1 else jax.random.key(0)
    compiled = jax.jit(jax.vmap(train) if seeds > 1 else train).lower(key).compile()
    return lambda: compiled(key).block_until_ready()


def ours(trace, size=None):
    settings = {"epsilon": EPSILON, "alpha": ALPHA, "gamma": GAMMA, "lam": LAMBDA, "trace": trace, "seed": 0}
    return lambda: td.Sarsa("MountainCar-v0", features=td.features.Tiles(size=size), **settings).learn(
        steps=STEPS
    )


if __name__ == "__main__":
    for trace in ("accumulating", "dutch"):
        dutch = trace == "dutch"
        plain, hashed, *theirs = race(ours(trace), ours(trace, 10**6), jax_scan(dutch, 64, True))
        theirs += [fused(jax_scan, dutch, 1, by_mask) for by_mask in (False, True)]
        row(f"Sarsa(λ), {trace}, MountainCar, a step", plain / STEPS, "JAX scan", min(theirs) / STEPS)
        row("the same, a million hashed features", hashed / STEPS, "tdkit, 648 features", plain / STEPS)
