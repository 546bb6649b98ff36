"""PPO on CartPole, against a JAX scan of the same work and against Stable-Baselines3.

Needs `pip install jax stable-baselines3`. Name `scan`, `modules` or `solving` to run only those. The scan has
tdkit's defaults, but it keeps no running statistics, and its random numbers are drawn beforehand, untimed.
"""

import statistics
import sys
import time

import harness

# isort: split
import gymnasium
import numpy as np
from replay_methods import first_layers

import tdkit as td

ROLLOUTS, TIMES, ENVS, EPOCHS, BATCH = 50, 128, 8, 10, 256
GAMMA, LAM, ENTROPY = 0.99, 0.95, 0.1
ENV, TARGET, EVERY, BUDGET, SEEDS = "CartPole-v1", 475, 2048, 100_000, range(5)
TUNED = {  # RL Baselines3 Zoo's settings for CartPole, on 8 environments
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "ent_coef": 0.0,
    "learning_rate": lambda left: 1e-3 * left,
    "clip_range": lambda left: 0.2 * left,
}


def jax_ppo():
    import jax
    import jax.numpy as jnp

    def forward(layers, x):
        for weights, biases in layers[:-1]:
            x = jnp.tanh(x @ weights + biases)
        return x @ layers[-1][0] + layers[-1][1]

    def judge(actor, x, actions):
        logs = jax.nn.log_softmax(forward(actor, x))
        return (logs * (actions[:, None] == jnp.arange(2))).sum(1), -(jnp.exp(logs) * logs).sum(1)

    def loss(
        networks, rows
    ):  # a row is the state, the action, its old log chance, its advantage and its target
        logs, entropies = judge(networks[0], rows[:, :4], rows[:, 4])
        ratios, advantages = jnp.exp(logs - rows[:, 5]), rows[:, 6]
        objective = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
        errors = forward(networks[1], rows[:, :4])[:, 0] - rows[:, 7]
        return (0.5 * errors**2 - objective - ENTROPY * entropies).mean()

    def descend(learner, rows):
        networks, means, squares, step = learner
        gradient = jax.grad(loss)(networks, rows)
        scale = jnp.minimum(1, 0.5 / jnp.sqrt(sum((g * g).sum() for g in jax.tree.leaves(gradient))))
        means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * scale * g, means, gradient)
        squares = jax.tree.map(lambda square, g: 0.999 * square + 0.001 * (scale * g) ** 2, squares, gradient)
        rate = 2e-3 / (1 + step / 780) * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        networks = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), networks, means, squares)
        return (networks, means, squares, step + 1), None

    def cartpoles(states, actions):
        cos, sin = jnp.cos(states[:, 2]), jnp.sin(states[:, 2])
        push = (20.0 * actions - 10 + 0.05 * states[:, 3] ** 2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        states += 0.02 * jnp.stack([states[:, 1], push - 0.05 * turn * cos / 1.1, states[:, 3], turn], 1)
        return states, (abs(states[:, 0]) > 2.4) | (abs(states[:, 2]) > 0.20944)

    def one_rollout(carry, drawn):
        (learner, envs), (uniforms, order) = carry, drawn
        actor, critic = learner[0]

        def one_step(envs, uniform):
            states, ages = envs
            actions = uniform[:, 4] < jax.nn.softmax(forward(actor, states))[:, 1]
            reached, fell = cartpoles(states, actions)
            over = fell | (ages == 499)
            following = jnp.where(over[:, None], 0.1 * uniform[:, :4] - 0.05, reached)
            return (following, (ages + 1) * ~over), (states, actions, reached, fell, over)

        def one_advantage(later, step):
            advantage = step[0] + GAMMA * LAM * ~step[1] * later
            return advantage, advantage

        envs, (states, actions, reached, fell, over) = jax.lax.scan(one_step, envs, uniforms)
        values = forward(critic, states)[..., 0]
        errors = 0.05 + GAMMA * ~fell * forward(critic, reached)[..., 0] - values  # rewards in a fixed unit
        advantages = jax.lax.scan(one_advantage, jnp.zeros(ENVS), (errors, over), reverse=True)[1].ravel()
        states, actions = states.reshape(-1, 4), actions.ravel()
        logs, standardised = (
            judge(actor, states, actions)[0],
            (advantages - advantages.mean()) / advantages.std(),
        )
        rows = jnp.column_stack([states, actions, logs, standardised, advantages + values.ravel()])
        return (jax.lax.scan(descend, learner, rows[order])[0], envs), over.sum()

    @jax.jit
    def train(networks, drawn):
        zeros, envs = jax.tree.map(jnp.zeros_like, networks), (jnp.zeros((ENVS, 4)), jnp.zeros(ENVS, int))
        return jax.lax.scan(one_rollout, ((networks, zeros, zeros, 1.0), envs), drawn)[1]

    random = np.random.default_rng(0)
    networks = [first_layers(random, 4, 64, 64, outputs) for outputs in (2, 1)]
    order = random.random((ROLLOUTS, EPOCHS, TIMES * ENVS)).argsort(2).reshape(ROLLOUTS, -1, BATCH)
    drawn = jnp.array(random.random((ROLLOUTS, TIMES, ENVS, 5))), jnp.array(order)
    return lambda: train(networks, drawn).block_until_ready()


def scan():
    steps, agent = ROLLOUTS * TIMES * ENVS, td.PPO(ENV, seed=0)
    ours, unfused = harness.race(lambda: agent.learn(steps=steps, progress=False), jax_ppo())
    theirs = min(unfused, harness.fused(jax_ppo))
    harness.row("A step of PPO on CartPole", ours / steps, "a JAX scan", theirs / steps)


def modules():
    """The same settings and layers on both sides, and environments that run as Python."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from torch import nn

    def module(outputs):
        return nn.Sequential(
            nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
        )

    def ours(network):
        agent = td.PPO(lambda: gymnasium.Wrapper(gymnasium.make(ENV)), network=network, seed=0)
        return lambda: agent.learn(steps=steps, progress=False)

    steps = 4 * TIMES * ENVS
    peer = PPO("MlpPolicy", make_vec_env(ENV, ENVS, 0), n_steps=TIMES, batch_size=BATCH, device="cpu")
    runs = ours((module(2), module(1))), ours((64, 64)), lambda: peer.learn(steps, reset_num_timesteps=False)
    with_modules, with_sizes, theirs = (spent / steps for spent in harness.race(*runs, repeats=3))
    harness.row("A step of PPO in Python, with torch modules", with_modules, "Stable-Baselines3", theirs)
    harness.row("The same, with hidden sizes", with_sizes, "Stable-Baselines3", theirs)


def cpu_seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def our_ppo(seed, env=ENV):
    """CPU time until 10 greedy episodes, tried every 2,048 steps and not timed, average 475."""
    agent, spent = td.PPO(env, seed=seed), 0.0
    while agent.total_steps < BUDGET:
        spent += cpu_seconds(lambda: agent.learn(steps=EVERY, progress=False))
        if td.evaluate(agent, 10, seed=1000 + seed, progress=False).mean >= TARGET:
            return spent
    return np.inf


def their_ppo(seed):
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    model = PPO("MlpPolicy", make_vec_env(ENV, 8, seed), seed=seed, device="cpu", **TUNED)
    arena, scores, judging = make_vec_env(ENV, 10, 1000 + seed), [0], []

    class Watch(BaseCallback):
        def _on_rollout_start(self):
            if model.num_timesteps and model.num_timesteps % EVERY == 0:
                judging.append(cpu_seconds(lambda: scores.append(evaluate_policy(model, arena, 10)[0])))

        def _on_step(self):
            return scores[-1] < TARGET

    spent = cpu_seconds(lambda: model.learn(BUDGET, callback=Watch()))
    return spent - sum(judging) if scores[-1] >= TARGET else np.inf


def solving():
    td.PPO(ENV).learn(steps=EVERY)
    theirs = statistics.median(map(their_ppo, SEEDS))
    ours = statistics.median(map(our_ppo, SEEDS))
    harness.row("PPO to 475 on CartPole", ours, "Stable-Baselines3", theirs)
    ours = statistics.median(our_ppo(seed, gymnasium.make_vec(ENV, 8, "sync")) for seed in SEEDS)
    harness.row("The same, on Gymnasium's Python environments", ours, "Stable-Baselines3", theirs)


if __name__ == "__main__":
    for job in (scan, modules, solving):
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            job()
