"""td.returns.gae against rlax and Tianshou, on float32 with 1% of steps terminal.

Each peer gets its preferred layout, prepared untimed. Tianshou needs only `pip install --no-deps tianshou`:
its loop is taken from its source file, since importing the package would need all its dependencies.
"""

import ast
import os
from importlib.util import find_spec
from pathlib import Path

import harness
import numpy as np

import tdkit as td

GAMMA, LAM = 0.99, 0.95
# rlax is at its best when XLA compiles the whole scan as one kernel. Only the environment can ask for that.
os.environ["XLA_FLAGS"] += " --xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=2000000000"


def ours(r, v, done):
    steps = {"rewards": r, "values": v[:-1].copy(), "next_values": v[1:].copy()}
    ends = {"terminated": done, "truncated": np.zeros_like(done)}
    return lambda: td.returns.gae(**steps, **ends, gamma=GAMMA, lam=LAM)


def with_rlax(r, v, done):
    import jax
    import rlax

    def one(r, v, done):
        return rlax.truncated_generalized_advantage_estimation(r, GAMMA * (1.0 - done), LAM, v)

    estimate = jax.jit(jax.vmap(one, in_axes=1, out_axes=1))
    arrays = jax.block_until_ready(jax.device_put((r, v, done)))
    return lambda: estimate(*arrays).block_until_ready()


def with_tianshou(r, v, done):
    import numba

    source = Path(find_spec("tianshou").origin).parent / "algorithm" / "algorithm_base.py"
    loop = [node for node in ast.parse(source.read_text()).body if getattr(node, "name", "") == "_gae"]
    scope = {"np": np, "njit": numba.njit}
    exec(compile(ast.Module(loop, []), source, "exec"), scope)
    end = done.copy()
    end[-1] = True  # it takes one flat array, so each column's end is flagged
    arrays = [a.T.ravel() for a in (v[:-1], v[1:] * ~done, r, end)]
    return lambda: scope["_gae"](*arrays, GAMMA, LAM).reshape(r.shape[::-1]).T


def rollout(steps, streams):
    rng = np.random.default_rng(0)
    r, v = (rng.standard_normal((rows, streams), np.float32) for rows in (steps, steps + 1))
    return r, v, rng.random(r.shape) < 0.01


def main():
    for steps, streams in [(1_000_000, 1), (2048, 64), (128, 4096)]:
        arrays = rollout(steps, streams)
        peers = {"rlax": with_rlax(*arrays)}
        if find_spec("tianshou"):
            peers["Tianshou"] = with_tianshou(*arrays)
        run = ours(*arrays)
        for peer in peers.values():
            np.testing.assert_allclose(run(), peer(), atol=1e-3)
        times = {name: harness.best(peer, repeats=30) for name, peer in peers.items()}
        fastest = min(times, key=times.get)
        harness.row(f"GAE, {steps:,} × {streams:,}", harness.best(run, 30), fastest, times[fastest])
    harness.row("GAE, 128 × 4", harness.best(ours(*rollout(128, 4)), 2000))


if __name__ == "__main__":
    main()
