"""The one command for a GPU machine: the tests of devices and accuracy, then the timings.

Usage: python -m benchmarks.gpu [--rehearse]

It installs nothing, and skips a peer that is missing. `--rehearse` runs the timings alone, at
small sizes, on any device.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks.peers import optional
from benchmarks.timing import duration, print_table, race, relative_error, seconds

SHAPES = [(10_000_000, 100), (200_000, 2_000)]
REHEARSAL_SHAPES = [(50_000, 50), (4_000, 200)]
TESTS = "tests/regression/drivers/test_inside_jax.py"  # Beside matcalc, it needs only pytest.
TEST_SECONDS = 200
SLOW_SECONDS = 5.0  # A peer that takes longer is timed only once more.


def _peers(X: jax.Array, y: jax.Array) -> dict[str, Callable[[], Any]]:
    """Each gets the column of ones for nothing, already on the device."""
    A = jnp.column_stack([jnp.ones_like(y), X])
    peers = {"jnp.linalg.lstsq": partial(jax.jit(lambda A, y: jnp.linalg.lstsq(A, y)[0]), A, y)}
    on_gpu = jax.default_backend() == "gpu"
    if (torch := optional("torch")) and (torch.cuda.is_available() or not on_gpu):
        left, right = torch.from_dlpack(A), torch.from_dlpack(y)[:, None]
        peers["PyTorch"] = lambda: torch.linalg.lstsq(left, right, driver="gels")[0][:, 0].cpu()
    if on_gpu and (cupy := optional("cupy")):
        arrays = cupy.from_dlpack(A), cupy.from_dlpack(y)
        peers["CuPy"] = lambda: cupy.linalg.lstsq(*arrays, rcond=None)[0].get()
    return peers


def _release_memory() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()


def _least_squares(shape: tuple[int, int], dtype: str) -> Iterator[list[str]]:
    """Small integers make y exact in either type, so the true coefficients are the answer."""
    beta = np.arange(shape[1] + 1) % 7 - 3.0

    @jax.jit
    def generate() -> tuple[jax.Array, jax.Array]:
        own = jax.random.randint(jax.random.key(0), shape, 0, 64, jnp.int8)
        X = (own + jnp.roll(own, 1, axis=1) // 2).astype(dtype)
        return X, (X * beta[1:].astype(dtype)).sum(axis=1) + float(beta[0])

    X, y = generate()

    def ours() -> jax.Array:
        fit = mc.least_squares(X, y)
        return jnp.append(fit.intercept, fit.coef)

    label, mine = f"{shape[0]:,} × {shape[1]:,}, {dtype}", 0.0
    for name, call in {"matcalc": ours, **_peers(X, y)}.items():
        try:
            first, result = seconds(call)
            warm = min(seconds(call)[0] for _ in range(1 if first > SLOW_SECONDS else 3))
        except Exception as error:  # A peer may run out of memory, each in its own way.
            if call is ours:
                raise
            yield [label, name, f"failed: {type(error).__name__}", "", "", ""]
        else:
            mine, error_text = mine or warm, f"{relative_error(result, beta):.0e}"
            yield [label, name, duration(first), duration(warm), f"{warm / mine:.1f}×", error_text]
        _release_memory()


def _hessians(n: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    problems = {
        "x'*A*x": {"x": rng.normal(size=10 * n), "A": rng.normal(size=(10 * n, 10 * n))},
        "logdet(A'*diag(x)*A)": {
            "x": rng.uniform(1, 2, 4 * n),
            "A": rng.normal(size=(4 * n, n // 2)),
        },
        "logdet(A + diag(x))": {"x": rng.uniform(n, 2 * n, n), "A": rng.normal(size=(n, n))},
    }
    for text, values in problems.items():
        f, (x, A) = mc.parse(text), jax.device_put(list(values.values()))
        automatic = jax.jit(jax.hessian(lambda x, A, f=f: f.literal(x=x, A=A)))
        calls = {"ours": partial(mc.hessian(f, "x"), x=x, A=A), "theirs": partial(automatic, x, A)}
        ours, theirs = race(calls, 3).values()
        times = duration(ours.warm), duration(theirs.warm), f"{theirs.warm / ours.warm:.1f}×"
        yield [f"`{text}`, {len(x)}", *times, f"{relative_error(ours.result, theirs.result):.0e}"]


def _tests_pass() -> bool:
    if not optional("pytest"):
        print("pytest is not installed, so the tests were not run.")
        return False
    command = [sys.executable, "-m", "pytest", "-q", TESTS]
    with suppress(subprocess.TimeoutExpired):
        return not subprocess.call(command, cwd=Path(__file__).parents[1], timeout=TEST_SECONDS)
    print(f"The tests did not finish in {TEST_SECONDS} s.")
    return False


def main(rehearse: bool = False) -> None:
    """Run the tests, then time least squares and Hessians on arrays that are on the device."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Leave the peers some memory.
    if not rehearse and jax.default_backend() != "gpu":
        raise SystemExit("JAX sees no GPU. Install the cuda extra, or pass --rehearse.")
    passed = rehearse or _tests_pass()
    print(f"\nJAX {jax.__version__} on {jax.devices()[0].device_kind}")
    with jax.enable_x64(True):
        rows = (
            row
            for shape in (REHEARSAL_SHAPES if rehearse else SHAPES)
            for dtype in ("float32", "float64")
            for row in _least_squares(shape, dtype)
        )
        header = ["problem", "solver", "first call", "warm", "÷ matcalc", "error"]
        print_table("Least squares", header, rows)
        header = ["formula, size", "derived", "jax.hessian", "gain", "difference"]
        print_table("Hessians", header, _hessians(40 if rehearse else 400))
    if not passed:
        raise SystemExit("The tests did not pass.")


if __name__ == "__main__":
    main("--rehearse" in sys.argv[1:])
