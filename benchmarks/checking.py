"""The cost of a check. Run as `python -m benchmarks.checking`."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks.timing import duration, print_table, seconds

RNG = np.random.default_rng(0)


def _timed(name: str, run: Callable[[], mc.Report]) -> tuple[str, str, str]:
    elapsed, report = seconds(run)
    return name, report.mistake or report.verdict, duration(elapsed)


def _claims(size: int) -> dict[str, Callable]:
    """A right gradient of the mean of log cosh(x − t), and two wrong ones."""
    one_off = np.where(np.arange(size) == 5 * size // 8, 1.01, 1.0)
    return {
        "right": lambda x, t: np.tanh(x - t) / size,
        "twice too large": lambda x, t: 2 * np.tanh(x - t) / size,
        "one entry 1% off": lambda x, t: one_off * np.tanh(x - t) / size,
    }


def small_checks() -> Iterator[tuple[str, str, str]]:
    """Every function is new, so each time includes its compilation."""
    args = RNG.normal(size=5), RNG.normal(size=(8, 5)), RNG.normal(size=8)
    for xp in (jnp, np):
        for name, scale in (("right", 2), ("wrong", 1)):
            yield _timed(
                f"least squares in {xp.__name__}, {name}",
                lambda xp=xp, scale=scale: mc.check(
                    lambda x, A, b: xp.sum((A @ xp.asarray(x) - b) ** 2),
                    lambda x, A, b: scale * A.T @ (A @ x - b),
                    *args,
                ),
            )
    for claim in ("(A + A')*x", "2*A*x"):
        yield _timed(f"x'*A*x against {claim}", lambda c=claim: mc.check("x'*A*x", c, wrt="x"))


def large_jax_checks(size: int = 1_000_000) -> Iterator[tuple[str, str, str]]:
    def f(x: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.mean(jnp.log(jnp.cosh(x - t)))

    args = RNG.normal(size=(2, size))
    for name, claim in _claims(size).items():
        yield _timed(name, lambda claim=claim: mc.check(f, claim, *args))


def large_numpy_checks(size: int = 10_000) -> Iterator[tuple[object, ...]]:
    calls = 0

    def f(x: np.ndarray, t: np.ndarray) -> float:
        nonlocal calls
        calls += 1
        return np.mean(np.log(np.cosh(np.asarray(x) - t)))

    args = RNG.normal(size=(2, size))
    for name, claim in _claims(size).items():
        calls = 0
        yield *_timed(name, lambda claim=claim: mc.check(f, claim, *args)), f"{calls:,}"


def main() -> None:
    header = ["check", "outcome", "time"]
    print_table("Small checks, with compilation", header, small_checks())
    print_table("A JAX function of 1,000,000 variables", header, large_jax_checks())
    print_table("A NumPy function of 10,000 variables", [*header, "calls"], large_numpy_checks())


if __name__ == "__main__":
    main()
