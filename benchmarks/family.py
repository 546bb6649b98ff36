"""The linear family against TD(λ) on the same features, Nexting, and SwiftTD against its authors' package."""

from harness import best, race, row

# isort: split
import numpy as np
import swifttd
from gymnasium.spaces import Box

import tdkit as td

STEPS = 300_000


def methods(name, features):
    """V and Q learners are compared with TD(λ) and SARSA(λ), which read a weight for each action."""

    def run(cls, steps=STEPS, **options):
        return lambda: cls("MountainCar-v0", features=features, seed=0, **options).learn(steps=steps)

    size = len(td.TD("MountainCar-v0", features=features).weights)
    for cls in (td.GradientTD, td.EmphaticTD, td.DifferentialSarsa, td.ActorCritic):
        options = {"beta": 0.001} if cls is td.DifferentialSarsa else {}  # or it would refuse the car
        ours, theirs = race(run(cls, lam=0.9, **options), run(td.TD, lam=0.9), repeats=3)
        row(f"{cls.__name__}, {name}, a step", ours / STEPS, "TD(λ)", theirs / STEPS)
    # TD(λ) touches the weights of the features that are on. These touch so many for each of those.
    for cls, options, touched in ((td.LSTD, {"lam": 0.9}, size), (td.DistributionalTD, {}, 70)):
        ours, theirs = race(run(cls, STEPS // 10, **options), run(td.TD, STEPS // 10, lam=0.9), repeats=3)
        row(
            f"{cls.__name__}, {name}, per weight",
            ours / touched * 10 / STEPS,
            "TD(λ)",
            theirs * 10 / STEPS,
        )


def nexting():
    """The features that are on either drift, as a robot's tiles do, or are all drawn anew."""
    random, rows = np.random.default_rng(0), 1000
    signals = random.normal(size=(rows, 500))
    walk = np.abs(np.cumsum(random.normal(size=(rows, 450)), axis=0) / 4 + 6).astype(int) % 13
    streams = {
        "drifting": np.arange(450) * 13 + walk,
        "random": np.array([random.choice(6000, 450, replace=False) for _ in range(rows)]),
    }
    for name, stream in streams.items():
        learner = td.Nexting(
            6000, signals=500, gammas=[0, 0.8, 0.95, 0.9875], features=td.features.Active(6000)
        )
        ours = best(lambda: [learner.step(*pair) for pair in zip(stream, signals)], repeats=3)  # noqa: B023, B905
        row(f"Nexting, 2,000 predictions, 450 {name} features, a step", ours / rows)


def swift(size, active=None):
    random, rows = np.random.default_rng(0), 4000
    if active:
        x = random.integers(size // active, size=(rows + 1, active)) + size // active * np.arange(active)
        theirs, features = swifttd.SwiftTDBinaryFeatures, td.features.Active(size)
    else:
        x = random.normal(size=(rows + 1, size)) / size**0.5
        theirs, features = swifttd.SwiftTDNonSparse, td.features.Identity()
    rewards, alpha = random.normal(size=rows), td.schedules.Swift(initial=0.01 / (active or 1))
    lists, arrays, numbers = x[1:].tolist(), list(x[1:]), rewards.tolist()  # each side's fastest input
    critic = td.TD(td.Spaces(Box(-9, 9, x.shape[1:])), features=features, alpha=alpha, gamma=0.99, lam=0.9)
    peer = theirs(size, 0.9, alpha.initial, 0.99, 1e-5, alpha.bound, alpha.shrink, alpha.meta, alpha.floor)

    def stepped():
        critic.start(x[0])
        for observation, reward in zip(arrays, numbers, strict=True):
            critic.step(reward, observation)

    def bulk():
        critic.replay(observations=x[:-1], rewards=rewards, next_observations=x[1:], terminated=[0] * rows)

    def package():
        for observation, reward in zip(lists, numbers, strict=True):
            peer.step(observation, reward)

    *ours, slowest = race(stepped, bulk, package)
    name = f"{active} of {size:,} binary features" if active else f"{size:,} features"
    for way, time in zip(("step", "replay"), ours, strict=True):
        row(f"SwiftTD by {way}, {name}", time / rows, "swifttd", slowest / rows)


if __name__ == "__main__":
    methods("tiles", td.features.Tiles())
    methods("Fourier", td.features.Fourier(7))
    nexting()
    for size, active in ((16, None), (256, None), (4096, None), (100_000, 32)):
        swift(size, active)
