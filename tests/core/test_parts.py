import copy
import pickle
from typing import ClassVar, Final

import numpy as np
import pytest

from tdkit.core.arrays import Floats
from tdkit.core.compiler import Part, Scratch, inline, kernel, variants, vectorised
from tdkit.core.compiler.state import get_state
from tdkit.core.random import Random

total = variants(lambda x: float(x), lambda x: x[0] + x[1])


@inline
@vectorised
def dot(a, b):
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


class Counter(Part):
    scale: ClassVar[float] = 1.0
    table: Floats
    spare: Scratch
    rate: Final[float]
    calls: int = 0
    used: bool = False

    def add(self, row):
        self.calls += 1
        self.used = True
        self.table[row, 0] += self.rate * self.scale
        return dot(self.table[row], self.table[row])


class Doubler(Counter):
    scale = 2.0


class Pair(Part):
    first: Counter
    second: Counter
    note: object = None


@kernel
def add_both(pair, row):
    return pair.first.add(row) + pair.second.add(row) + total(row) + total(pair.first.table[row])


def make_pair(note=None):
    return Pair(Counter(np.ones((3, 2)), np.zeros(1), 2), Doubler(np.ones((3, 2)), np.zeros(1), 2), note)


@pytest.mark.parametrize("note", [None, "an object that cannot be compiled"])
def test_compiled_and_plain_code_change_the_same_state(note):
    pair = make_pair(note)
    assert add_both(pair, 1) == (9 + 1) + (25 + 1) + 1 + 4
    assert (pair.first.calls, pair.first.used, pair.second.table[1, 0]) == (1, True, 5)


def test_a_bound_kernel_sees_a_replaced_array():
    pair = make_pair()
    call = add_both.bind(pair, like=(0,))
    pair.first.table, pair.second.table = np.zeros((9, 2)), np.zeros((9, 2))
    assert call(8) == 4 + 16 + 8 + 2
    with pytest.raises(TypeError, match="keep its type"):
        pair.first.table = np.zeros(3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda part: pickle.loads(pickle.dumps(part))])
def test_copies_are_independent_and_keep_sharing(clone):
    counter = Counter(np.ones((3, 2)), np.zeros(1), 2)
    twin = clone(Pair(counter, counter))
    add_both(twin, 0)
    assert (counter.calls, twin.first.calls) == (0, 2)


def test_state_leaves_out_constants_and_scratch():
    assert list(get_state(make_pair().first)) == ["table", "calls", "used"]


def test_a_class_defined_again_gets_its_own_code():
    @kernel
    def ask(part):
        return part.answer()

    for expected in (1, 2):
        scope = {"Part": Part}
        exec(f"class Cell(Part):\n def answer(self): return {expected}", scope)
        assert ask(scope["Cell"]()) == expected


def test_random_is_splitmix64():
    # The first output of the reference generator from state 1234567.
    assert Random(1234567).uniform() == (6457827717110365317 >> 11) * 2.0**-53


def test_pick_follows_the_weights():
    random, weights = Random.seeded(0), np.array([0, 1.0, 0, 3.0, 0])
    counts = np.bincount([random.pick(weights) for _ in range(4000)], minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[3] == pytest.approx(3000, abs=110)
