"""Each rule as its paper's pseudocode states it, in plain NumPy, and random transitions to try them on."""

from types import SimpleNamespace

import numpy as np

STATES, ACTIONS = 5, 3
_random = np.random.default_rng(7)
MATRICES = {
    "table": np.eye(STATES),
    "sparse": np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [1, 0, 0, 0], [1, 1, 0, 1]], float),
    "dense": _random.normal(size=(STATES, 4)) / 2,
}


def transitions(count=150, seed=0, ends=0.08):
    """Episodes that terminate, are truncated, or both. The last row ends one."""
    random, steps = np.random.default_rng(seed), []
    s, a = 0, 0
    for t in range(count):
        s2, a2 = int(random.integers(STATES)), int(random.integers(ACTIONS))
        terminated, truncated = (random.random(2) < ends).tolist()
        truncated |= t == count - 1
        steps.append(SimpleNamespace(s=s, a=a, r=random.normal(), s2=s2, a2=a2, rho=1.0))
        vars(steps[-1]).update(terminated=terminated, truncated=truncated, over=terminated or truncated)
        s, a = (int(random.integers(STATES)), int(random.integers(ACTIONS))) if steps[-1].over else (s2, a2)
    return steps


def log(steps):
    names = {"observations": "s", "actions": "a", "rewards": "r", "next_observations": "s2"}
    names |= {"next_actions": "a2", "terminated": "terminated", "truncated": "truncated"}
    return {name: np.array([getattr(step, short) for step in steps]) for name, short in names.items()}


def episodes(steps):
    ends = [t + 1 for t, step in enumerate(steps) if step.over]
    return [steps[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def ahead(kind, values, action, epsilon=0.2):
    if kind == "ExpectedSarsa":
        return (1 - epsilon) * values.max() + epsilon * values.mean()
    return {"TD": values[0], "QLearning": values.max()}.get(kind, values[action % len(values)])


def with_traces(kind, steps, X, w, alpha, gamma, lam, trace="accumulating", update="step"):
    for episode in episodes(steps):
        z, pending, old = np.zeros_like(w), np.zeros_like(w), 0.0
        for t in episode:
            x = np.outer(X[t.s], np.eye(w.shape[1])[0 if kind == "TD" else t.a])
            q, next_values = (w * x).sum(), X[t.s2] @ w
            delta = t.r + (0 if t.terminated else gamma * ahead(kind, next_values, t.a2)) - q
            if trace == "dutch":
                z = gamma * lam * z + (1 - alpha * gamma * lam * (z * x).sum()) * x
                w = w + alpha * (delta + q - old) * z - alpha * (q - old) * x
                old = next_values[0 if kind == "TD" else t.a2]
            else:
                z = t.rho * (
                    np.where(x > 0, 1, gamma * lam * z) if trace == "replacing" else gamma * lam * z + x
                )
                pending += alpha * delta * z * (update == "episode")
                w = w + alpha * delta * z * (update == "step")
            if kind == "QLearning" and next_values[t.a2] < next_values.max():
                z = 0 * z
        w = w + pending
    return w


def n_step(kind, steps, X, w, alpha, gamma, n):
    w = w.copy()
    for episode in episodes(steps):
        for start, first in enumerate(episode):
            window = episode[start : start + n]
            last = window[-1]
            G = last.r + (0 if last.terminated else gamma * ahead(kind, X[last.s2] @ w, last.a2))
            for t in reversed(window[:-1]):
                values = X[t.s2] @ w
                G = t.r + gamma * (values.max() if kind == "QLearning" and values[t.a2] < values.max() else G)
            column = 0 if kind == "TD" else first.a
            rho = np.prod([t.rho for t in window])
            w[:, column] += alpha * rho * (G - X[first.s] @ w[:, column]) * X[first.s]
    return w


def monte_carlo(kind, steps, X, w, alpha, gamma, visit, update="step"):
    w, counts = w.copy(), np.zeros((STATES, ACTIONS))
    for episode in episodes(steps):
        G, returns = 0 if episode[-1].terminated else ahead(kind, X[episode[-1].s2] @ w, 0), []
        for t in reversed(episode):
            returns.insert(0, G := t.r + gamma * G)
        frozen, seen = w.copy(), set()
        for t, G in zip(episode, returns, strict=True):
            pair = t.s, 0 if kind == "TD" else t.a
            if visit == "every" or pair not in seen:
                counts[pair] += 1
                error = G - X[t.s] @ (frozen if update == "episode" else w)[:, pair[1]]
                w[:, pair[1]] += (alpha or 1 / counts[pair]) * error * X[t.s]
            seen.add(pair)
    return w


def gradient_td(steps, X, w, alpha, beta, gamma, lam, method):
    h = np.zeros_like(w)
    for episode in episodes(steps):
        z = np.zeros_like(w)
        for t in episode:
            x, x2 = X[t.s], X[t.s2] * (not t.terminated)
            delta, z = t.r + gamma * w @ x2 - w @ x, t.rho * (gamma * lam * z + x)
            main = t.rho * (h @ x) * x if method == "gtd2" else delta * z
            w = w + alpha * (main - gamma * (1 - lam) * (z @ h) * x2)
            h = h + beta * (delta * z - t.rho * (h @ x) * x - (method == "tdrc") * h)
    return w


def emphatic_td(steps, X, w, alpha, gamma, lam):
    for episode in episodes(steps):
        z, F, rho = np.zeros_like(w), 0.0, 0.0
        for t in episode:
            F, rho = rho * gamma * F + 1, t.rho
            z = rho * (gamma * lam * z + (lam + (1 - lam) * F) * X[t.s])
            w = w + alpha * (t.r + gamma * w @ X[t.s2] * (not t.terminated) - w @ X[t.s]) * z
    return w


def lstd(steps, X, gamma, lam, penalty):
    A, b = penalty * np.eye(X.shape[1]), np.zeros(X.shape[1])
    for episode in episodes(steps):
        z = np.zeros_like(b)
        for t in episode:
            z = t.rho * (gamma * lam * z + X[t.s])
            A, b = A + np.outer(z, X[t.s] - gamma * X[t.s2] * (not t.terminated)), b + z * t.r
    return np.linalg.solve(A, b)


def differential_sarsa(steps, X, w, alpha, beta):
    w, average = w.copy(), 0.0
    for t in steps:
        delta = t.r - average + X[t.s2] @ w[:, t.a2] * (not t.terminated) - X[t.s] @ w[:, t.a]
        average += beta * delta
        w[:, t.a] += alpha * delta * X[t.s]
    return w, average


def actor_critic(steps, X, alpha, actor_alpha, gamma, lam, discounted):
    w, theta = np.zeros(X.shape[1]), np.zeros((X.shape[1], ACTIONS))
    for episode in episodes(steps):
        z, u, weight = 0 * w, 0 * theta, 1.0
        for t in episode:
            delta = t.r + gamma * w @ X[t.s2] * (not t.terminated) - w @ X[t.s]
            pi = np.exp(X[t.s] @ theta) / np.exp(X[t.s] @ theta).sum()
            z = gamma * lam * z + X[t.s]
            u = gamma * lam * u + weight * np.outer(X[t.s], np.eye(ACTIONS)[t.a] - pi)
            w, theta = w + alpha * delta * z, theta + actor_alpha * delta * u
            weight *= gamma if discounted else 1
    return X @ w, theta


def dyna_q(steps, alpha, gamma, backups, below):
    q, model = np.zeros((STATES, ACTIONS)), {}

    def learn(t):
        q[t.s, t.a] += alpha * (t.r + gamma * q[t.s2].max() * (not t.terminated) - q[t.s, t.a])

    for t in steps:
        learn(t)
        model.setdefault(t.s, {})[t.a] = t
        for _ in range(backups):
            outcomes = list(list(model.values())[below(len(model))].values())
            learn(outcomes[below(len(outcomes))])
    return q
