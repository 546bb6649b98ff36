"""The exact model of Gymnasium's Blackjack, which has no table of its own.

An observation does not show whether a soft 21 is a natural, which pays differently, so naturals are hidden
states. The deck is infinite, so the dealer's second card can be drawn when the player sticks.
"""

from collections import Counter, defaultdict
from functools import cache
from itertools import product

import numpy as np

from tdkit.envs.model import Model, Outcome

DECK = [*range(1, 10), 10, 10, 10, 10]
SHAPE = 32, 11, 2  # the player's sum, the dealer's card, a usable ace
_OBSERVATIONS = 32 * 11 * 2
_CARDS = {card: count / len(DECK) for card, count in Counter(DECK).items()}
_NATURAL = 21.5  # as the dealer's score


def _row(total: int, shown: int, soft: bool) -> int:
    return (total * 11 + shown) * 2 + soft


def _add(total: int, soft: bool, card: int) -> tuple[int, bool]:
    """A hand's total, and whether it has a usable ace, after one more card."""
    hard = total - 10 * soft + card
    usable = (soft or card == 1) and hard <= 11
    return hard + 10 * usable, usable


@cache
def _dealer(total: int, soft: bool, first: bool) -> dict[float, float]:
    """The chance of each final score. Going bust scores 0."""
    if total >= 17:
        return {total if total <= 21 else 0: 1.0}
    scores: dict[float, float] = defaultdict(float)
    for card, chance in _CARDS.items():
        hand = _add(total, soft, card)
        for score, share in ({_NATURAL: 1.0} if first and hand[0] == 21 else _dealer(*hand, False)).items():
            scores[score] += chance * share
    return scores


def _actions(
    total: int, shown: int, soft: bool, natural: bool, sab: bool, bonus: bool
) -> list[list[Outcome]]:
    """The outcomes of sticking and of hitting."""
    row = _row(total, shown, soft)
    if not (shown and (12 if soft else 4) <= total <= 21):
        return [[(1.0, row, 0.0, True)]] * 2
    payments: dict[float, float] = defaultdict(float)
    for score, chance in _dealer(*_add(0, False, shown), True).items():
        reward = float(np.sign(total - int(score)))
        if natural and sab and score != _NATURAL:
            reward = 1.0
        elif natural and bonus and not sab and reward == 1:
            reward = 1.5
        payments[reward] += chance
    hands = [(chance, *_add(total, soft, card)) for card, chance in _CARDS.items()]
    return [
        [(chance, row, reward, True) for reward, chance in payments.items()],
        [(chance, _row(new, shown, ace), -1.0 if new > 21 else 0.0, new > 21) for chance, new, ace in hands],
    ]


@cache
def model(sab: bool, bonus: bool) -> Model:
    """Blackjack under Gymnasium's options `sab` and, as `bonus`, `natural`."""
    hands = [(total, shown, bool(soft), False) for total, shown, soft in np.ndindex(SHAPE)]
    hands += [(21, shown, True, True) for shown in _CARDS]
    start = np.zeros(len(hands))
    for first, second, shown in product(_CARDS, repeat=3):
        total, soft = _add(*_add(0, False, first), second)
        state = _OBSERVATIONS + shown - 1 if total == 21 else _row(total, shown, soft)
        start[state] += _CARDS[first] * _CARDS[second] * _CARDS[shown]
    disguises = np.array([_row(21, shown, True) for shown in _CARDS])
    return Model.listed(
        [_actions(*hand, sab, bonus) for hand in hands], len(hands), 2, start, disguises=disguises
    )
