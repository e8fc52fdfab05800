"""Gradients of sums over indices, forward passes, blocks and complex formulas, beside JAX's."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks.timing import duration, print_table, race, relative_error, seconds

NETWORK = """
H = np.maximum(0, X @ W1 + b)
Z = H @ W2
loss = -np.sum(Y * log_softmax(Z, axis=1))
"""


class Problem(NamedTuple):
    """A text, the JAX code that a user would write for it, and shapes for the sizes n and d."""

    name: str
    text: str
    variables: list[str]
    function: Callable[..., Any]
    shapes: Callable[[int, int], dict[str, tuple[int, ...]]]


def _pair_energy(X: Any) -> Any:
    squares = jnp.sum((X[:, None] - X) ** 2, axis=-1)
    return jnp.sum(jnp.triu(jnp.exp(-squares), 1))


def _attention(Q: Any, K: Any, V: Any) -> Any:
    return jnp.sum((jax.nn.softmax(Q @ K.mT) @ V) ** 2)


PROBLEMS = [
    Problem(
        "logistic loss, as a sum",
        r"\sum_i \log(1 + e^{-y_i x_i^T w})",
        ["w"],
        lambda w, X, y: jnp.logaddexp(0, -y * (X @ w)).sum(),
        lambda n, d: {"w": (d,), "X": (n, d), "y": (n,)},
    ),
    Problem(
        "softmax regression, as sums",
        r"-\sum_i \sum_k y_{ik} \log \frac{e^{w_k^T x_i}}{\sum_j e^{w_j^T x_i}}",
        ["W"],
        lambda W, X, Y: -jnp.sum(Y * jax.nn.log_softmax(X @ W.T)),
        lambda n, d: {"W": (10, d), "X": (n, d), "Y": (n, 10)},
    ),
    Problem(
        "a sum over pairs",
        r"\sum_{i<j} e^{-\|x_i - x_j\|^2}",
        ["X"],
        _pair_energy,
        lambda n, d: {"X": (n // 8, 3)},
    ),
    Problem(
        "Cox's likelihood",
        r"\sum_i y_i \log \sum_{j \ge i} e^{x_j^T w}",
        ["w"],
        lambda w, X, y: y @ jnp.log(jax.lax.cumsum(jnp.exp(X @ w), reverse=True)),
        lambda n, d: {"w": (d,), "X": (n, d), "y": (n,)},
    ),
    Problem(
        "Rosenbrock's function",
        r"\sum_{i=1}^{n-1} 100 (x_{i+1} - x_i^2)^2 + (1 - x_i)^2",
        ["x"],
        lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
        lambda n, d: {"x": (n * d,)},
    ),
    Problem(
        "a network, by three variables",
        NETWORK,
        ["W1", "b", "W2"],
        lambda W1, b, W2, X, Y: -jnp.sum(Y * jax.nn.log_softmax(jnp.maximum(0, X @ W1 + b) @ W2)),
        lambda n, d: {"W1": (d, d), "b": (d,), "W2": (d, 10), "X": (n, d), "Y": (n, 10)},
    ),
    Problem(
        "attention, in a batch",
        "np.sum((softmax(Q @ K.mT, axis=-1) @ V)**2)",
        ["Q", "K", "V"],
        _attention,
        lambda n, d: dict.fromkeys("QKV", (4, n // 16, d)),
    ),
    Problem(
        "blocks times a vector",
        "norm([A, B]*x - y)^2",
        ["x"],
        lambda x, A, B, y: jnp.sum((jnp.hstack([A, B]) @ x - y) ** 2),
        lambda n, d: {"x": (2 * d,), "A": (n, d), "B": (n, d), "y": (n,)},
    ),
    Problem(
        "a phase, in complex numbers",
        "norm(A*exp(1j*x) - y)^2",
        ["x"],
        lambda x, A, y: jnp.sum(abs(A @ jnp.exp(1j * x) - y) ** 2),
        lambda n, d: {"x": (d,), "A": (n, d), "y": (n,)},
    ),
]
SIZES = ((64, 8), (3000, 150))


def _gain(problem: Problem, shapes: dict[str, tuple[int, ...]]) -> float:
    rng = np.random.default_rng(0)
    values = {name: jnp.asarray(rng.normal(size=shape) / 4) for name, shape in shapes.items()}
    tensors = {name: "tensor" for name, shape in shapes.items() if len(shape) > 2}
    ours = mc.value_and_grad(problem.text, problem.variables, **tensors)
    theirs = jax.jit(jax.value_and_grad(problem.function, range(len(problem.variables))))
    calls = {"matcalc": partial(ours, **values), "jax": partial(theirs, *values.values())}
    mine, other = race(calls, rounds=15, pause=0).values()
    for name, expected in zip(problem.variables, other.result[1], strict=True):
        if (error := relative_error(mine.result[1][name], expected)) > 1e-9:
            raise AssertionError(f"{problem.name}: the answers differ by {error:.1e}")
    return other.warm / mine.warm


def _gains() -> Iterator[list[str]]:
    rows = []
    for problem in PROBLEMS:
        rows.append([_gain(problem, problem.shapes(*sizes)) for sizes in SIZES])
        yield [problem.name, *(f"{gain:.2f}×" for gain in rows[-1])]
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    yield ["geometric mean", *(f"{mean:.2f}×" for mean in means)]


def _waits() -> Iterator[list[str]]:
    """What a user waits for at the keyboard."""
    texts = [(p.text, p.variables[0]) for p in PROBLEMS if "mT" not in p.text]
    mc.parse("x'*x")  # The grammar is built once.
    for name, work in (
        ("derive and print", lambda text, wrt: str(mc.grad(text, wrt))),
        ("explain", lambda text, wrt: str(mc.explain(text, wrt))),
        ("export as code", lambda text, wrt: mc.grad(text, wrt).code("torch")),
        ("check", lambda text, wrt: mc.check(text, mc.grad(text, wrt), wrt=wrt)),
    ):
        times = [seconds(partial(work, *pair))[0] for pair in texts]
        yield [name, duration(statistics.median(times)), duration(max(times))]
    command = [sys.executable, "-m", "matcalc", "grad"]
    runs = [[*command, text, "--wrt", wrt] for text, wrt in texts[:3]]
    times = [seconds(partial(subprocess.check_output, run))[0] for run in runs]
    yield ["the command line", duration(statistics.median(times)), duration(max(times))]


def main() -> None:
    with jax.enable_x64(True):
        print_table("Waiting for an answer", ["Work", "Median", "Slowest"], _waits())
        header = ["Problem", *(f"n = {n}, d = {d}" for n, d in SIZES)]
        print_table("value_and_grad, beside jitted jax.value_and_grad", header, _gains())


if __name__ == "__main__":
    main()
