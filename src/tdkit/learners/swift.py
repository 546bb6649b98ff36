"""Makes SwiftTD's rule from a learner's options."""

import math
from typing import Any

import numpy as np

from tdkit.core.arrays import zeros
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.swift import ALPHA, CHANGE, Adaptive, Everything, Recent
from tdkit.learners.kit import Kit
from tdkit.schedules import Swift

_FADED = 1e-6  # the share of a trace below which its feature is no longer visited


def swift_rule(kit: Kit, settings: Swift) -> Rule:
    options, size = kit.options, kit.encoder.size
    plain: dict[str, Any] = {"n": 1, "update": "step", "behavior": None, "network": None}
    for name, value in plain.items():
        if not np.array_equal(options[name], value):
            raise ValueError(
                f"alpha='swift' is online, linear and on-policy: it does not combine with {name}="
            )
    if options["trace"] == "replacing" or kit.batch:
        raise ValueError("alpha='swift' has its own dutch trace: no trace='replacing', or until_converged")
    decay, table = options["gamma"] * options["lam"], zeros("SwiftTD's table", CHANGE + 1, size)
    table[ALPHA] = settings.initial
    traced = Everything(table)
    if kit.encoder.sparse:
        resting = zeros("SwiftTD's table", size, 4)
        resting[:, 0] = settings.initial
        fades = decay < 1 - 1e-12
        traced = Recent(
            table=table,
            resting=resting,
            columns=np.full(size, -1),
            features=np.zeros(size, np.int64),
            last_on=np.zeros(size, np.int64),
            aligned=np.zeros(size),
            memory=math.ceil(math.log(_FADED) / math.log(max(decay, _FADED))) if fades else 2**60,
        )
    return Adaptive(
        weights=kit.weights(),
        traced=traced,
        gamma=options["gamma"],
        decay=decay,
        meta=settings.meta,
        bound=settings.bound,
        floor=settings.floor,
        log_shrink=math.log(settings.shrink),
    )
