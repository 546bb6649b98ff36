"""Sutton and Barto, figures 5.1 and 5.2: Blackjack by Monte Carlo prediction and control."""

from typing import Any

import numpy as np

import tdkit as td

GAME: dict[str, Any] = {"env": "Blackjack-v1", "gamma": 1.0}
SHAPE = 32, 11, 2  # the player's sum, the dealer's card, a usable ace
# The lowest sum to stick on against an ace, a 2 ... a 10: without a usable ace, and with one.
PUBLISHED = [[17, 13, 13, 12, 12, 12, 17, 17, 17, 17], [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]]


def cautious(hand: tuple[int, int, int]) -> int:
    return int(hand[0] < 20)  # 1 is to hit


def reproduce(paper: td.Paper) -> None:
    critic = td.MonteCarlo(**GAME, policy=cautious, seed=paper.seed)
    played = critic.learn(episodes=2_000_000)
    agent = td.MonteCarloControl(
        **GAME, alpha=td.schedules.VisitCount(), epsilon=0.0, exploring_starts=True, seed=paper.seed
    )
    agent.learn(episodes=5_000_000)
    best, exact = td.solve(**GAME), td.solve(**GAME, policy=cautious)

    axes, hands = paper.axes(2, 2, (4.2, 3.2)), {"origin": "lower", "extent": (0.5, 10.5, 11.5, 21.5)}
    for ace, kind in enumerate(("No usable ace", "Usable ace")):
        image = axes[ace].imshow(critic.v.reshape(SHAPE)[12:22, 1:, ace], "RdBu", vmin=-1, vmax=1, **hands)
        paper.figure.colorbar(image, label="value")
        axes[ace].set_title(f"{kind}: sticking on 20", size=10)
        hits = agent.q.argmax(axis=1).reshape(SHAPE)[12:22, 1:, ace]
        axes[2 + ace].imshow(hits, "Blues", vmin=0, vmax=2, **hands)
        axes[2 + ace].stairs(np.subtract(PUBLISHED[ace], 0.5), np.arange(11) + 0.5, baseline=None, color="k")
        axes[2 + ace].set_title(f"{kind}: learned hits, and the book's line", size=10)
        lowest = 12 + best.policy.reshape(SHAPE)[12:22, 1:, ace].sum(axis=0)
        paper.claim(f"{kind.lower()}: the optimal policy is the book's", lowest.tolist() == PUBLISHED[ace])
    for ax in axes:
        ax.set(xlabel="dealer's card", ylabel="player's sum", aspect="auto")
        ax.grid(False)

    soft_13 = exact.v.reshape(SHAPE)[13, 2, 1]
    paper.number("sticking on 20: soft 13 against a 2", soft_13, -0.27726, of=-0.277204, within=1e-5)
    paper.number("sticking on 20: mean return", played.mean, None, of=-0.350111, within=0.003)
    paper.number("optimal return", best.start_value, None, of=-0.043113, within=1e-5)
    learned = td.solve(**GAME, policy=agent).start_value
    paper.number("the learned policy's exact return", learned, None, of=-0.043113, within=0.002)
