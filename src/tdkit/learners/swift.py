"""Makes SwiftTD's rule from a learner's options."""

import math
from typing import Any

import numpy as np

from tdkit.core.arrays import zeros
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.swift import ALPHA, CHANGE, Adaptive, Everything, Recent
from tdkit.learners.kit import Kit
from tdkit.schedules import Swift


def swift_rule(kit: Kit, settings: Swift) -> Rule:
    options, size = kit.options, kit.encoder.size
    plain: dict[str, Any] = {"n": 1, "update": "step", "behavior": None, "network": None}
    for name in [name for name, value in plain.items() if not np.array_equal(options[name], value)]:
        raise ValueError(f"alpha='swift' is online, linear and on-policy: it does not combine with {name}=")
    if options["trace"] == "replacing" or kit.batch:
        raise ValueError("alpha='swift' has its own dutch trace: no trace='replacing', or until_converged")
    decay, table = options["gamma"] * options["lam"], zeros("SwiftTD's table", CHANGE + 1, size)
    table[ALPHA] = settings.initial
    traced = Everything(table)
    if kit.encoder.sparse:
        resting = zeros("SwiftTD's table", size, 4)
        resting[:, 0] = settings.initial
        memory = math.ceil(math.log(1e-6) / math.log(max(decay, 1e-6))) if decay < 1 - 1e-12 else 2**60
        indices = np.full(size, -1), np.zeros(size, np.int64), np.zeros(size, np.int64)
        traced = Recent(table, resting, *indices, np.zeros(size), memory)
    numbers = settings.meta, settings.bound, settings.floor, math.log(settings.shrink)
    return Adaptive(kit.weights(), traced, options["gamma"], decay, *numbers)
