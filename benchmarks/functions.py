"""Time `matcalc.jax` beside JAX on the same functions: `python -m benchmarks.functions`."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax.numpy import linalg as la

from benchmarks.timing import duration, print_table, race, relative_error, seconds
from matcalc import jax as ours

RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.normal(size=shape)


def small(*shape: int) -> np.ndarray:
    return normal(*shape) / shape[0] ** 0.5


def positive(*shape: int) -> np.ndarray:
    return RNG.uniform(0.5, 1.5, shape)


def definite(n: int) -> np.ndarray:
    root = small(n, n)
    return root @ root.T + np.eye(n)


class Case(NamedTuple):
    """A function, its arguments for given sizes, and the sizes for each derivative."""

    title: str
    function: Callable[..., Any]
    arguments: Callable[..., list[np.ndarray]]
    sizes: dict[str, tuple[int, ...] | None]


CASES: list[Case] = []


def case(title: str, arguments: Callable, grad: tuple, hessian: tuple | None = None) -> Callable:
    sizes = {"grad": grad, "hessian": hessian}
    return lambda function: CASES.append(Case(title, function, arguments, sizes))


def rows(n: int, p: int) -> list[np.ndarray]:
    return [small(p), normal(n, p), RNG.poisson(1.0, n) * 1.0]


@case("Poisson regression", rows, (20_000, 200), (3000, 300))
def _(w: Any, X: Any, y: Any) -> Any:
    return jnp.mean(jnp.exp(X @ w) - y * (X @ w))


@case(
    "Cross-entropy, integer labels",
    lambda n, p, k: [small(p, k), normal(n, p), RNG.integers(k, size=n)],
    (10_000, 100, 10),
    (1000, 40, 8),
)
def _(W: Any, X: Any, labels: Any) -> Any:
    return -jax.nn.log_softmax(X @ W)[jnp.arange(len(X)), labels].mean()


@case(
    "Weighted fit, by its weights",
    lambda n, p: [positive(n), *rows(n, p)[1:]],
    (1500, 100),
    (200, 20),
)
def _(weights: Any, X: Any, y: Any) -> Any:
    W = jnp.diag(weights)
    return jnp.sum((y - X @ la.inv(X.T @ W @ X) @ X.T @ W @ y) ** 2)


@case("Sharpe ratio", lambda n: [positive(n), definite(n), normal(n)], (1500,), (600,))
def _(w: Any, S: Any, returns: Any) -> Any:
    return w @ returns / jnp.sqrt(w @ S @ w)


@case(
    "Normal density, by its covariance",
    lambda n, m: [definite(n), normal(m, n)],
    (400, 1000),
    (25, 100),
)
def _(S: Any, X: Any) -> Any:
    return jsp.stats.multivariate_normal.logpdf(X, jnp.zeros(len(S)), S).sum()


@case(
    "Gaussian process, by its noise",
    lambda n: [positive(n), definite(n), normal(n)],
    (700,),
    (120,),
)
def _(noise: Any, K: Any, y: Any) -> Any:
    factor = jsp.linalg.cho_factor(K + jnp.diag(noise))
    return y @ jsp.linalg.cho_solve(factor, y) + 2 * jnp.log(jnp.diag(factor[0])).sum()


@case("Divergence of two covariances", lambda n: [definite(n), definite(n)], (500,), (25,))
def _(A: Any, B: Any) -> Any:
    return jnp.trace(la.inv(A) @ B) + la.slogdet(A)[1]


@case(
    "Tied autoencoder", lambda n, p, k: [small(p, k), normal(n, p)], (3000, 300, 20), (300, 30, 5)
)
def _(W: Any, X: Any) -> Any:
    return jnp.mean((X @ W @ W.T - X) ** 2)


@case(
    "Network with one hidden layer",
    lambda n, p, k: [small(p, k), small(k), *rows(n, p)[1:]],
    (4000, 200, 100),
    (500, 20, 15),
)
def _(W: Any, v: Any, X: Any, y: Any) -> Any:
    return jnp.mean((jnp.tanh(X @ W) @ v - y) ** 2)


@case("Forces between pairs", lambda n, p: [normal(n, p)], (600, 3), (80, 3))
def _(X: Any) -> Any:
    return jnp.sum(1 / jnp.sqrt(0.1 + ((X[:, None] - X) ** 2).sum(-1)))


@case("Gaussian mixture", lambda n, p, k: [normal(k, p), normal(n, p)], (5000, 20, 10), (500, 8, 6))
def _(means: Any, X: Any) -> Any:
    return jax.nn.logsumexp(-((X[:, None] - means) ** 2).sum(-1) / 2, axis=1).sum()


@case("Kronecker operator", lambda n: [small(n, n), small(n, n), normal(n * n)], (30,), (12,))
def _(A: Any, B: Any, x: Any) -> Any:
    return jnp.tanh(jnp.kron(A, B) @ x).sum()


@case("Smallest eigenvalue", lambda n: [normal(n), definite(n)], (400,), (100,))
def _(w: Any, S: Any) -> Any:
    return la.eigvalsh(S - jnp.diag(w))[0]


@case("Chain of springs", lambda n: [normal(n)], (100_000,), (700,))
def _(x: Any) -> Any:
    return jnp.sum(jnp.diff(x) ** 2 + jnp.diff(x) ** 4)


@case("Recurrent network (a scan)", lambda n, m: [small(n, n), normal(m, n)], (64, 200))
def _(W: Any, inputs: Any) -> Any:
    return jax.lax.scan(lambda h, x: (jnp.tanh(W @ h + x), None), inputs[0], inputs)[0].sum()


def row(name: str, found: Case, sizes: tuple[int, ...]) -> tuple[list[str], float]:
    """A line of the table, and the gain."""
    arguments = jax.device_put(found.arguments(*sizes))
    (our_start, mine), (their_start, other) = (
        seconds(lambda f=jitted: f.lower(*arguments).compile())
        for jitted in (jax.jit(getattr(library, name)(found.function)) for library in (ours, jax))
    )
    timings = race({"ours": lambda: mine(*arguments), "JAX": lambda: other(*arguments)}, 9)
    gain = timings["JAX"].warm / timings["ours"].warm
    return [
        found.title,
        ", ".join(f"{n:,}" for n in sizes),
        *(duration(timing.warm) for timing in timings.values()),
        f"{gain:.3g}×",
        f"{relative_error(*(timing.result for timing in timings.values())):.0e}",
        f"{our_start - their_start:+.2f} s",
    ], gain


def table(name: str) -> Iterator[list[str]]:
    gains = []
    for found in CASES:
        if sizes := found.sizes[name]:
            cells, gain = row(name, found, sizes)
            gains.append(gain)
            yield cells
    yield ["Geometric mean", "", "", "", f"{statistics.geometric_mean(gains):.3g}×", "", ""]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    jax.jit(ours.grad(lambda x: la.slogdet(x)[1]))(jnp.eye(2))  # Neither pays for starting up.
    header = ["Function", "Sizes", "matcalc", "JAX", "Gain", "Difference", "Extra compile time"]
    for name in ("grad", "hessian"):
        print_table(f"`matcalc.jax.{name}` against jitted `jax.{name}`", header, table(name))


if __name__ == "__main__":
    main()
