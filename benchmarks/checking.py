"""The cost of a check, beside other checkers. Run as `python -m benchmarks.checking`."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from scipy.optimize import check_grad

import matcalc as mc
from benchmarks.timing import duration, print_table, seconds

RNG = np.random.default_rng(0)
SIZES = (10, 500, 10_000)

# `check_grad` only returns the norm of the error. This much of the gradient's norm is called wrong.
_SCIPY_TOLERANCE = 1e-4


def _scales(size: int) -> dict[str, np.ndarray]:
    """What each claim multiplies the true gradient by."""
    return {
        "right": np.ones(size),
        "wrong sign": -np.ones(size),
        "twice too large": np.full(size, 2.0),
        "one entry 1% off": np.where(np.arange(size) == 5 * size // 8, 1.01, 1.0),
    }


class Problem:
    """The sum of log cosh(x − t) in NumPy, with a count of its calls, and a claimed gradient."""

    def __init__(self, start: np.ndarray, target: np.ndarray, scale: np.ndarray) -> None:
        self.start, self._target, self._scale, self.calls = start, target, scale, 0

    def value(self, x: Any) -> float:
        self.calls += 1
        return np.sum(np.log(np.cosh(np.asarray(x) - self._target)))

    def gradient(self, x: Any) -> np.ndarray:
        return self._scale * np.tanh(np.asarray(x) - self._target)


def _matcalc(problem: Problem) -> str:
    report = mc.check(problem.value, problem.gradient, problem.start, progress=False)
    return report.mistake or report.verdict


def _scipy(problem: Problem) -> str:
    error = check_grad(problem.value, problem.gradient, problem.start)
    allowed = _SCIPY_TOLERANCE * np.linalg.norm(problem.gradient(problem.start))
    return "right" if error <= allowed else "wrong"


def _jax(problem: Problem) -> str:
    f = jax.custom_vjp(problem.value)
    f.defvjp(lambda x: (problem.value(x), x), lambda x, g: (g * problem.gradient(x),))
    try:
        with jax.enable_x64(True):
            check_grads(f, (problem.start,), order=1, modes=["rev"])
    except AssertionError:
        return "wrong"
    return "right"


def _torch(problem: Problem) -> str:
    import torch

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            context.save_for_backward(x)
            return torch.tensor(problem.value(x.detach().numpy()))

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            return g * torch.tensor(problem.gradient(context.saved_tensors[0].detach().numpy()))

    start = torch.tensor(problem.start, requires_grad=True)
    passed = torch.autograd.gradcheck(Loss.apply, start, raise_exception=False)
    return "right" if passed else "wrong"


def checkers() -> dict[str, Callable[[Problem], str]]:
    found = {"matcalc": _matcalc, "check_grads": _jax, "gradcheck": _torch, "check_grad": _scipy}
    return {name: run for name, run in found.items() if run is not _torch or find_spec("torch")}


def beside_others() -> Iterator[list[object]]:
    """Each checker runs at its defaults, once to warm up and once timed."""
    for size in SIZES:
        start, target = RNG.normal(size=(2, size))
        for claim, scale in _scales(size).items():
            row: list[object] = [f"{size:,}", claim]
            for run in checkers().values():
                run(Problem(start, target, scale))
                problem = Problem(start, target, scale)
                elapsed, outcome = seconds(lambda run=run, problem=problem: run(problem))
                row.append(f"{outcome}, {problem.calls:,} calls, {duration(elapsed)}")
            yield row


# How each function adds up its terms.
_NOISES: dict[str, Callable[[np.ndarray], Any]] = {
    "single precision": lambda terms: np.sum(terms.astype(np.float32)),
    "rounded to 8 decimals": lambda terms: np.round(np.sum(terms), 8),
    "1e9 added and taken away": lambda terms: (1e9 + np.sum(terms)) - 1e9,
}


def noisy_checks(seeds: int = 5) -> Iterator[list[object]]:
    """The median and the most calls, over the sizes and some seeds."""
    starts = [RNG.normal(size=size) for size in SIZES]
    for name, total in _NOISES.items():
        row: list[object] = [name]
        for scale in (1, -1, 2):
            reports = [
                mc.check(
                    lambda x, total=total: total(np.log(np.cosh(x))),
                    lambda x, scale=scale: scale * np.tanh(x),
                    start,
                    seed=seed,
                    progress=False,
                )
                for start in starts
                for seed in range(seeds)
            ]
            outcomes = "/".join(sorted({report.mistake or report.verdict for report in reports}))
            calls = [report.calls for report in reports]
            row.append(f"{outcomes}, {np.median(calls):.0f} calls, at most {max(calls)}")
        yield row


def _timed(name: str, run: Callable[[], mc.Report]) -> tuple[str, str, str]:
    elapsed, report = seconds(run)
    return name, report.mistake or report.verdict, duration(elapsed)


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
    network = "c'*tanh(W*tanh(W*h + u))"
    outer = "c .* (1 - tanh(W*tanh(W*h + u)).^2)"
    for f, wrt, claim in (
        ("x'*A*x", "x", "(A + A')*x"),
        ("x'*A*x", "x", "2*A*x"),
        ("sum(where(abs(x) < 500, x.^2/2, 500*abs(x) - 125000))", "x", "minimum(x, 500)"),
        ("norm(A*x - b)^2", "x", "2*A*(A*x - b)"),
        ("det(X'*A*X)", "X", "det(X'*A*X)*(A*X*inv(X'*A*X) + A'*X*(X'*A'*X))"),
        (network, "W", f"({outer})*tanh(W*h + u)' + W'*({outer})*h'"),
    ):
        yield _timed(f"{f} against {claim}", lambda f=f, c=claim, w=wrt: mc.check(f, c, wrt=w))


def large_jax_checks(size: int = 1_000_000) -> Iterator[tuple[str, str, str]]:
    def f(x: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.sum(jnp.log(jnp.cosh(x - t)))

    args = RNG.normal(size=(2, size))
    for name, scale in _scales(size).items():
        yield _timed(
            name,
            lambda s=scale: mc.check(f, lambda x, t: s * np.tanh(x - t), *args, progress=False),
        )


def main() -> None:
    header = ["check", "outcome", "time"]
    print_table("A NumPy function", ["variables", "claim", *checkers()], beside_others())
    claims = ["noise", "right", "wrong sign", "twice too large"]
    print_table("A noisy NumPy function", claims, noisy_checks())
    print_table("Small checks, with compilation", header, small_checks())
    print_table("A JAX function of 1,000,000 variables", header, large_jax_checks())


if __name__ == "__main__":
    main()
