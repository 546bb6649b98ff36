import numpy as np
from numpy.testing import assert_allclose

from tdkit.core.compiler import kernel
from tdkit.core.compiler.blocks import LANES, BlockShape, exp, load, log, store

ROW = BlockShape(1, wide=False)


@kernel
def exps_and_logs(x, exps, logs):
    for row in range(len(x)):
        store(exps, row, 0, exp(load(x, row, 0, ROW)))
        store(logs, row, 0, log(load(exps, row, 0, ROW)))


def test_exp_and_log_are_numpys():
    x = np.linspace(-86, 88, 1000 * LANES, dtype="f").reshape(-1, LANES)
    x[0, :5] = -np.inf, -1e30, 100, np.inf, np.nan
    exps, logs = np.zeros_like(x), np.zeros_like(x)
    exps_and_logs(x, exps, logs)
    assert_allclose(exps[0, :5], [0, 0, np.inf, np.inf, np.nan])
    assert_allclose(exps[1:], np.exp(x[1:].astype(float)), rtol=2e-6)
    assert_allclose(logs[1:], np.log(exps[1:].astype(float)), rtol=2e-7, atol=2e-7)
