"""Derived kernels beside jitted autodiff, in float64 on device arrays; and the cost of deriving."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks.timing import duration, print_table, race, relative_error, seconds


class Problem(NamedTuple):
    """A formula, the same function in JAX, and its arguments' shapes with the variable first."""

    name: str
    text: str
    function: Callable[..., Any]
    shapes: dict[str, tuple[int, ...]]


def _gaussian_process(s: Any, K: Any, y: Any) -> Any:
    covariance = K + jnp.diag(s)
    return (y @ jnp.linalg.solve(covariance, y) + jnp.linalg.slogdet(covariance)[1]) / 2


TALL = {"w": (500,), "X": (2000, 500), "y": (2000,)}
SQUARE = {"x": (1000,), "A": (1000, 1000)}
HEADLINE = [
    Problem("x'Ax, n = 1,000", "x'*A*x", lambda x, A: x @ A @ x, SQUARE),
    Problem(
        "logistic loss, 2,000×500",
        "sum(softplus(X*w)) - y'*X*w",
        lambda w, X, y: jnp.sum(jax.nn.softplus(X @ w) - y * (X @ w)),
        TALL,
    ),
    Problem(
        "least squares, 2,000×500",
        "norm(X*w - y)^2",
        lambda w, X, y: jnp.sum((X @ w - y) ** 2),
        TALL,
    ),
    Problem(
        "logdet(A'diag(s)A), 400×60",
        "logdet(A'*diag(s)*A)",
        lambda s, A: jnp.linalg.slogdet(A.T @ (s[:, None] * A))[1],
        {"s": (400,), "A": (400, 60)},
    ),
    Problem(
        "Gaussian process by its noise, n = 150",
        "(y'*inv(K + diag(s))*y + logdet(K + diag(s)))/2",
        _gaussian_process,
        {"s": (150,), "K": (150, 150), "y": (150,)},
    ),
    Problem(
        "‖M − UV'‖² by U, 200×5",
        "norm(M - U*V')^2",
        lambda U, M, V: jnp.sum((M - U @ V.T) ** 2),
        {"U": (200, 5), "M": (200, 200), "V": (200, 5)},
    ),
    Problem(
        "Rayleigh quotient, n = 1,000", "x'*A*x/(x'*x)", lambda x, A: x @ A @ x / (x @ x), SQUARE
    ),
    Problem(
        "log-sum-exp, n = 1,000", "logsumexp(x)", lambda x: jax.nn.logsumexp(x), {"x": (1000,)}
    ),
]
OTHERS = [
    Problem(
        "softmax regression, 2,000×50×10",
        "sum(logsumexp(X*W, axis=1)) - sum(Y .* (X*W))",
        lambda W, X, Y: jnp.sum(jax.nn.logsumexp(X @ W, axis=1)) - jnp.sum(Y * (X @ W)),
        {"W": (50, 10), "X": (2000, 50), "Y": (2000, 10)},
    ),
    Problem(
        "two-layer network, 500×30×20",
        "norm(tanh(X*W)*V - Y)^2",
        lambda W, X, V, Y: jnp.sum((jnp.tanh(X @ W) @ V - Y) ** 2),
        {"W": (30, 20), "X": (500, 30), "V": (20, 5), "Y": (500, 5)},
    ),
    Problem(
        "Gaussian by its covariance, n = 40",
        "logdet(K) + tr(inv(K)*S)",
        lambda K, S: jnp.linalg.slogdet(K)[1] + jnp.trace(jnp.linalg.solve(K, S)),
        {"K": (40, 40), "S": (40, 40)},
    ),
    Problem(
        "log-sum-exp of Ax, 2,000×500",
        "logsumexp(X*w)",
        lambda w, X: jax.nn.logsumexp(X @ w),
        {"w": (500,), "X": (2000, 500)},
    ),
    Problem(
        "distance, 2,000×500",
        "norm(X*w - y)",
        lambda w, X, y: jnp.linalg.norm(X @ w - y),
        TALL,
    ),
]
MAPS = [
    Problem("softmax, n = 1,000", "softmax(x)", lambda x: jax.nn.softmax(x), {"x": (1000,)}),
    Problem("x/‖x‖, n = 1,000", "x/norm(x)", lambda x: x / jnp.linalg.norm(x), {"x": (1000,)}),
    Problem("tanh(Ax), n = 1,000", "tanh(A*x)", lambda x, A: jnp.tanh(A @ x), SQUARE),
    Problem("softmax(Ax), n = 1,000", "softmax(A*x)", lambda x, A: jax.nn.softmax(A @ x), SQUARE),
    Problem(
        "inv(K + diag(s))y, n = 500",
        "inv(K + diag(s))*y",
        lambda s, K, y: jnp.linalg.solve(K + jnp.diag(s), y),
        {"s": (500,), "K": (500, 500), "y": (500,)},
    ),
    Problem(
        "(Ax) ⊙ (Bx), n = 1,000",
        "(A*x) .* (B*x)",
        lambda x, A, B: (A @ x) * (B @ x),
        SQUARE | {"B": (1000, 1000)},
    ),
]


def _values(problem: Problem) -> dict[str, Any]:
    """Normal entries, except that s is positive and K positive definite."""
    rng, values = np.random.default_rng(0), {}
    for name, shape in problem.shapes.items():
        value = rng.normal(size=shape) / shape[-1] ** 0.5
        if name == "K":
            value = value @ value.T + np.eye(len(value))
        values[name] = jnp.asarray(rng.uniform(0.5, 1.5, shape) if name == "s" else value)
    return values


def _contenders(operation: str, problem: Problem) -> dict[str, Callable[[], Any]]:
    values, f = _values(problem), problem.function
    wrt = next(iter(values))
    peers = {"grad": [jax.grad], "hessian": [jax.hessian], "jacobian": [jax.jacfwd, jax.jacrev]}
    if operation == "hvp":
        values["v"] = jnp.cos(values[wrt])
        functions = [
            lambda x, *rest: jax.jvp(lambda z: jax.grad(f)(z, *rest[:-1]), [x], [rest[-1]])[1]
        ]
    else:
        functions = [peer(f) for peer in peers[operation]]
    ours = partial(getattr(mc, operation)(problem.text, wrt), **values)
    theirs = (partial(jax.jit(function), *values.values()) for function in functions)
    return {"matcalc": ours} | {f"autodiff {k}": call for k, call in enumerate(theirs)}


def _rows(operation: str, problems: list[Problem]) -> Iterator[list[str]]:
    ratios = []
    for problem in problems:
        # All share XLA's threads, so no pause is needed. Near ties take more rounds to resolve.
        rounds = 41 if operation in ("grad", "hvp") else 7
        ours, *others = race(_contenders(operation, problem), rounds, pause=0).values()
        best = min(others, key=lambda timing: timing.warm)
        if (error := relative_error(ours.result, best.result)) > 1e-9:
            raise AssertionError(f"{problem.name}: the answers differ by {error:.1e}")
        ratios.append(best.warm / ours.warm)
        times = (ours.warm, best.warm, ours.first, best.first)
        yield [problem.name, f"{ratios[-1]:.2f}×", *map(duration, times)]
    yield ["geometric mean", f"{statistics.geometric_mean(ratios):.2f}×", "", "", "", ""]


def kernels() -> None:
    header = ["Problem", "Speed-up", "matcalc", "autodiff", "matcalc, first", "autodiff, first"]
    for title, operation, problems in (
        ("Hessians, beside jax.hessian", "hessian", HEADLINE),
        ("More Hessians", "hessian", OTHERS),
        ("Jacobians, beside the faster of jacfwd and jacrev", "jacobian", MAPS),
        ("Gradients, beside jax.grad", "grad", HEADLINE + OTHERS),
        ("Hessian-vector products, beside jvp of grad", "hvp", HEADLINE + OTHERS),
    ):
        print_table(title, header, _rows(operation, problems))


def _derivations() -> Iterator[list[str]]:
    cases = [("jacobian", problem) for problem in MAPS]
    cases += [(op, problem) for op in ("grad", "hessian") for problem in HEADLINE + OTHERS]
    mc.parse("x'*x")  # The grammar is built once.
    times = [
        seconds(lambda op=op, p=p: str(getattr(mc, op)(p.text, next(iter(p.shapes)))))[0]
        for op, p in cases
    ]
    yield [f"parse, derive and print: median of {len(times)}", duration(statistics.median(times))]
    yield ["the slowest of them", duration(max(times))]
    for depth in (25, 50, 100):
        yield [f"{depth}-layer network: derive, compile, run", duration(_network(depth))]


def _network(depth: int) -> float:
    start, hidden = time.perf_counter(), mc.vector("x", "n")
    for layer in range(depth):
        hidden = mc.tanh(mc.matrix(f"W{layer}", "n", "n") @ hidden + mc.vector(f"b{layer}", "n"))
    gradient = mc.grad(mc.norm(hidden) ** 2, "W0")
    gradient(**{s.name: np.full([32] * len(s.shape), 0.01) for s in gradient.declared})
    return time.perf_counter() - start


def _overheads() -> Iterator[list[str]]:
    gradient, bare = mc.grad("x'*A*x", "x"), jax.jit(lambda A, x: (A + A.T) @ x)
    for where, xp in (("device", jnp), ("NumPy", np)):
        A, x = xp.ones((5, 5)), xp.ones(5)
        finish = np.asarray if xp is np else jax.block_until_ready
        calls = {
            "formula": partial(gradient, A=A, x=x),
            "identity": partial(mc.identities.d_quadratic_form, A, x),
            "bare": lambda A=A, x=x, finish=finish: finish(bare(A, x)),
        }
        timings = race(calls, rounds=15)
        for name in ("formula", "identity"):
            extra = timings[name].warm - timings["bare"].warm
            yield [
                f"a small {name} on {where} arrays, beyond the bare jitted call",
                duration(extra),
            ]
    for what, use in (("import matcalc", ""), ("and load grad", "matcalc.grad;")):
        program = (
            "import time, jax; start = time.perf_counter(); import matcalc;"
            f"{use} print(time.perf_counter() - start)"
        )
        runs = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5)]
        yield [f"{what}, after JAX", duration(statistics.median(runs))]


def main() -> None:
    with jax.enable_x64(True):
        print_table("Deriving and calling", ["Work", "Time"], [*_derivations(), *_overheads()])
        kernels()


if __name__ == "__main__":
    main()
