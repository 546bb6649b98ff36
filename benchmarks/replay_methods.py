"""DQN and SAC against JAX scans of the same work, and with torch modules against Stable-Baselines3.

Needs `pip install jax stable-baselines3`. Name `dqn`, `sac` or `modules` to run only those. Each side takes
an action, steps the environment and makes one update, with no double Q, n-step returns or layer norm. JAX's
random numbers are drawn beforehand, and not timed. tdkit also standardises inputs and averages its weights.
"""

import sys
from functools import partial
from itertools import pairwise

import harness

# isort: split
import numpy as np

import tdkit as td

GAMMA, ALPHA, TARGET_EVERY, TAU = 0.99, 1e-3, 250, 0.005
DQN_BATCH, SAC_BATCH = 64, 100


def first_layers(random, *sizes):
    return [
        (np.float32(random.uniform(-1, 1, (inputs, outputs)) / inputs**0.5), np.zeros(outputs, np.float32))
        for inputs, outputs in pairwise(sizes)
    ]


def forward(layers, x):
    import jax

    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


def with_moments(weights):
    import jax

    zeros = jax.tree.map(jax.numpy.zeros_like, weights)
    return weights, zeros, zeros


def adam(state, gradient, step):
    import jax

    weights, means, squares = state
    means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradient)
    squares = jax.tree.map(lambda square, g: 0.999 * square + 0.001 * g * g, squares, gradient)
    rate = ALPHA * jax.numpy.sqrt(1 - 0.999 ** (step + 1.0)) / (1 - 0.9 ** (step + 1.0))
    weights = jax.tree.map(
        lambda w, mean, square: w - rate * mean / (jax.numpy.sqrt(square) + 1e-8), weights, means, squares
    )
    return weights, means, squares


def picks(random, steps, batch):
    """For each step, a batch of the rows that are filled by then."""
    return random.integers(0, np.arange(1, steps + 1)[:, None], (steps, batch))


def jax_dqn(width, steps):
    import jax
    import jax.numpy as jnp

    def cartpole(state, action):
        cos, sin = jnp.cos(state[2]), jnp.sin(state[2])
        push = (20.0 * action - 10 + 0.05 * state[3] ** 2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        state = state + 0.02 * jnp.stack([state[1], push - 0.05 * turn * cos / 1.1, state[3], turn])
        return state, (abs(state[0]) > 2.4) | (abs(state[2]) > 0.20944)

    def loss(layers, target, rows):  # a row is s, s', the action, the reward and the discount
        goals = rows[:, 9] + rows[:, 10] * forward(target, rows[:, 4:8]).max(1)
        values = (forward(layers, rows[:, :4]) * (rows[:, 8:9] == jnp.arange(2))).sum(1)
        return 0.5 * ((values - goals) ** 2).mean()

    def one_step(target, carry, drawn):
        (online, memory, state, age), (step, uniform, rows) = carry, drawn
        explore = uniform[0] < jnp.maximum(0.02, 1 - step / 5000)
        action = jnp.where(explore, uniform[1] < 0.5, forward(online[0], state).argmax())
        after, fell = cartpole(state, action)
        memory = memory.at[step].set(jnp.concatenate([state, after, jnp.array([action, 1.0, GAMMA * ~fell])]))
        online = adam(online, jax.grad(loss)(online[0], target, memory[rows]), step)
        over = fell | (age == 499)
        return (online, memory, jnp.where(over, 0.1 * uniform[2:] - 0.05, after), (age + 1) * ~over), over

    def one_target(carry, drawn):
        return jax.lax.scan(partial(one_step, carry[0][0]), carry, drawn)

    @jax.jit
    def train(layers, drawn):
        start = with_moments(layers), jnp.zeros((steps, 11)), jnp.zeros(4), 0
        return jax.lax.scan(one_target, start, drawn)[1]

    random = np.random.default_rng(0)
    layers = first_layers(random, 4, width, width, 2)
    drawn = np.arange(steps), random.random((steps, 6)), picks(random, steps, DQN_BATCH)
    drawn = [jnp.array(array.reshape(-1, TARGET_EVERY, *array.shape[1:])) for array in drawn]
    return lambda: train(layers, drawn).block_until_ready()


def jax_sac(width, steps):
    import jax
    import jax.numpy as jnp

    def sample(actor, x, noise):
        outputs = forward(actor, x)
        log_spread = outputs[..., 1].clip(-20, 2)
        action = jnp.tanh(outputs[..., 0] + jnp.exp(log_spread) * noise)
        return action, -0.5 * noise**2 - log_spread - 0.9189385 - jnp.log(1 - action**2 + 1e-6)

    def values(critics, x, action):
        return [forward(critic, jnp.column_stack([x, action]))[:, 0] for critic in critics]

    def critic_loss(critics, x, action, goals):
        return sum(0.5 * ((value - goals) ** 2).mean() for value in values(critics, x, action))

    def actor_loss(actor, critics, x, noise, weight):
        action, logs = sample(actor, x, noise)
        return (weight * logs - jnp.minimum(*values(critics, x, action))).mean(), logs.mean()

    def one_step(carry, drawn):
        (actor, critics, log_weight, targets, memory, state), (step, uniform, rows, noise) = carry, drawn
        angle, spin = jnp.where(step % 200 == 0, uniform * jnp.array([jnp.pi, 1.0]), state)
        x = jnp.array([jnp.cos(angle), jnp.sin(angle), spin])
        action = sample(actor[0], x, noise[2, 0])[0]
        reward = -(((angle + jnp.pi) % (2 * jnp.pi) - jnp.pi) ** 2 + 0.1 * spin**2 + 0.004 * action**2)
        spin = (spin + 0.05 * (15 * x[1] + 6 * action)).clip(-8, 8)
        angle += 0.05 * spin
        memory = memory.at[step].set(jnp.array([*x, action, jnp.cos(angle), jnp.sin(angle), spin, reward]))

        batch, weight = memory[rows], jnp.exp(log_weight)
        now, later = batch[:, :3], batch[:, 4:7]
        following, logs = sample(actor[0], later, noise[0])
        goals = batch[:, 7] + GAMMA * (jnp.minimum(*values(targets, later, following)) - weight * logs)
        critics = adam(critics, jax.grad(critic_loss)(critics[0], now, batch[:, 3], goals), step)
        gradient, mean_log = jax.grad(actor_loss, has_aux=True)(actor[0], critics[0], now, noise[1], weight)
        targets = jax.tree.map(lambda old, new: old + TAU * (new - old), targets, critics[0])
        log_weight += ALPHA * (mean_log - 1)
        return (
            adam(actor, gradient, step),
            critics,
            log_weight,
            targets,
            memory,
            jnp.array([angle, spin]),
        ), reward

    @jax.jit
    def train(actor, critics, drawn):
        learned = with_moments(actor), with_moments(critics), jnp.log(0.5), critics
        return jax.lax.scan(one_step, (*learned, jnp.zeros((steps, 8)), jnp.zeros(2)), drawn)[1]

    random = np.random.default_rng(0)
    actor = first_layers(random, 3, width, width, 2)
    critics = [first_layers(random, 4, width, width, 1) for _ in range(2)]
    starts, noise = random.uniform(-1, 1, (steps, 2)), random.normal(size=(steps, 3, SAC_BATCH))
    drawn = [jnp.array(array) for array in (np.arange(steps), starts, picks(random, steps, SAC_BATCH), noise)]
    return lambda: train(actor, critics, drawn).block_until_ready()


def our_dqn(network, env="CartPole-v1"):
    plain = {"n": 1, "double": False, "layer_norm": False, "warmup": 0}
    return td.DQN(env, network=network, batch_size=DQN_BATCH, seed=0, **plain)


def our_sac(network, env="Pendulum-v1"):
    return td.SAC(env, network=network, batch_size=SAC_BATCH, n=1, layer_norm=False, warmup=0, seed=0)


def against_jax(name, ours, theirs, width, steps):
    """Neither side's first weights are drawn on the clock."""
    fresh = [ours((width, width)) for _ in range(4)]
    spent, unfused = harness.race(
        lambda: fresh.pop().learn(steps=steps, progress=False), theirs(width, steps), repeats=3
    )
    best = min(unfused, harness.fused(theirs, width, steps))
    harness.row(f"A step of {name}, {width}×{width}", spent / steps, "a JAX scan", best / steps)


def dqn():
    against_jax("DQN", our_dqn, jax_dqn, 64, 20_000)
    against_jax("DQN", our_dqn, jax_dqn, 256, 2000)


def sac():
    against_jax("SAC", our_sac, jax_sac, 64, 5000)


def modules():
    import gymnasium
    import stable_baselines3 as sb3
    from torch import nn

    def module(inputs, outputs):
        return nn.Sequential(
            nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
        )

    def race(job, ours, theirs, steps=300):
        spent = harness.race(
            lambda: ours.learn(steps=steps, progress=False),
            lambda: theirs.learn(steps, reset_num_timesteps=False),
            repeats=3,
        )
        harness.row(job, spent[0] / steps, "Stable-Baselines3", spent[1] / steps)

    def in_python(name):
        return gymnasium.Wrapper(gymnasium.make(name))

    same = {"learning_starts": 0, "train_freq": 1, "device": "cpu"}
    theirs = sb3.DQN(
        "MlpPolicy", "CartPole-v1", batch_size=DQN_BATCH, policy_kwargs={"net_arch": [64, 64]}, **same
    )
    race(
        "A step of DQN in Python, with a torch module",
        our_dqn(module(4, 2), in_python("CartPole-v1")),
        theirs,
    )
    race("The same, with hidden sizes", our_dqn((64, 64), in_python("CartPole-v1")), theirs)
    theirs = sb3.SAC(
        "MlpPolicy", "Pendulum-v1", batch_size=SAC_BATCH, policy_kwargs={"net_arch": [64, 64]}, **same
    )
    pair = module(3, 2), module(4, 1)
    race("A step of SAC in Python, with torch modules", our_sac(pair, in_python("Pendulum-v1")), theirs)
    race("The same, with hidden sizes", our_sac((64, 64), in_python("Pendulum-v1")), theirs)


if __name__ == "__main__":
    for job in (dqn, sac, modules):
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            job()
