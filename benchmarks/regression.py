"""Time the fits beside their peers, from NumPy arrays to coefficients.

Usage: python -m benchmarks.regression [SECTION ...]
"""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks import problems
from benchmarks.peers import in_float64, least_squares_peers, optional
from benchmarks.timing import duration, print_table, race, relative_error, seconds

SHAPES = [(1_000_000, 20), (200_000, 100), (20_000, 1_000)]
FLOOR = "one X'X"


class Contest(NamedTuple):
    """Calls that return the same coefficients, to within `tolerance`."""

    name: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    tolerance: float
    floor_of: np.ndarray | None = None


def report(title: str, contests: Iterable[Contest], rounds: int = 3) -> None:
    """Print a row for each contest, and the geometric mean of the gains on the fastest peers."""
    gains = []

    def row(contest: Contest) -> list[str]:
        name, ours, peers, tolerance, X = contest
        floor = {} if X is None else {FLOOR: lambda: X.T @ X}
        times = race({"matcalc": ours, **peers, **floor}, rounds)
        mine = times["matcalc"]
        errors = {peer: relative_error(times[peer].result, mine.result) for peer in peers}
        if wrong := {peer: error for peer, error in errors.items() if not error <= tolerance}:
            raise SystemExit(f"{name}: the answers differ from matcalc's by {wrong}")
        ranked = sorted(peers, key=lambda peer: times[peer].warm)
        gains.extend(times[peer].warm / mine.warm for peer in ranked[:1])
        return [
            name,
            duration(mine.first),
            duration(mine.warm),
            ", ".join(f"{peer} {duration(times[peer].warm)}" for peer in ranked)
            or "none installed",
            f"{gains[-1]:.1f}×" if peers else "",
            f"{max(errors.values()):.0e}" if peers else "",
            f"{mine.warm / times[FLOOR].warm:.1f}×" if floor else "",
        ]

    header = ["problem", "first call", "warm", "peers, warm", "gain", "difference", f"÷ {FLOOR}"]
    print_table(title, header, map(row, contests))
    if len(gains) > 1:
        print(f"\nGeometric mean of the gains: {geometric_mean(gains):.1f}×")


def _label(X: np.ndarray) -> str:
    return f"{len(X):,} × {X.shape[1]:,}"


def _fitted(X: Any, y: np.ndarray, **options: Any) -> np.ndarray:
    fit = mc.least_squares(X, y, **options)
    return np.r_[fit.intercept, fit.coef]


def _least_squares(X: np.ndarray, tolerance: float, *only: str) -> Contest:
    y, peers = problems.target(X), least_squares_peers().items()
    calls = {name: partial(fit, X, y, True) for name, fit in peers if not only or name in only}
    return Contest(_label(X), partial(_fitted, X, y), calls, tolerance, X)


def least_squares() -> None:
    report("Least squares", (_least_squares(problems.design(*shape), 1e-9) for shape in SHAPES))


def ill_conditioned() -> None:
    designs = (problems.ill_conditioned(*shape) for shape in SHAPES)
    contests = (_least_squares(X, 1e-4, "NumPy") for X in designs)
    report("Least squares, ill-conditioned (QR)", contests)


def small() -> None:
    report("One small fit", [_least_squares(problems.design(1000, 10), 1e-9, "scikit-learn")], 15)


def _scikit_learn(X: np.ndarray, y: np.ndarray, path: str, **options: Any) -> dict[str, Callable]:
    module, _, name = path.rpartition(".")
    if not (models := optional(f"sklearn.{module}")):
        return {}
    return {"scikit-learn": lambda: getattr(models, name)(**options).fit(X, y).coef_.squeeze()}


def _tall_models(X: np.ndarray) -> Iterator[Contest]:
    y, classes = problems.target(X, X.shape[1] // 4), problems.labels(X)
    ridge = _scikit_learn(X, y, "linear_model.Ridge", alpha=1.0, solver="cholesky")
    lasso = _scikit_learn(X, y, "linear_model.Lasso", alpha=0.05, precompute=True, tol=1e-8)
    newton = {"solver": "newton-cholesky", "tol": 1e-8}
    logistic = _scikit_learn(X, classes, "linear_model.LogisticRegression", **newton)
    lda = _scikit_learn(
        X, classes, "discriminant_analysis.LinearDiscriminantAnalysis", solver="lsqr"
    )
    yield Contest(f"ridge, {_label(X)}", lambda: mc.ridge(X, y, 1.0).coef, ridge, 1e-9, X)
    yield Contest(f"lasso, {_label(X)}", lambda: mc.lasso(X, y, 0.05).coef, lasso, 1e-5, X)
    yield Contest(
        f"logistic, {_label(X)}", lambda: mc.logistic(X, classes, 1.0).coef, logistic, 1e-5, X
    )
    yield Contest(f"LDA, {_label(X)}", lambda: mc.lda(X, classes).coef, lda, 1e-9, X)


def models() -> None:
    contests = (contest for shape in SHAPES for contest in _tall_models(problems.design(*shape)))
    report("Ridge, lasso, logistic regression and LDA", contests)


def _families(X: np.ndarray) -> Iterator[Contest]:
    rng, scores = np.random.default_rng(2), problems.target(X)
    mean = np.exp((scores - scores.mean()) / (2 * scores.std()))
    newton = {"alpha": 0.0, "solver": "newton-cholesky", "tol": 1e-8}
    for name, y in (("poisson", rng.poisson(mean)), ("gamma", rng.gamma(2, mean))):
        peer = _scikit_learn(X, y, f"linear_model.{name.title()}Regressor", **newton)
        ours = partial(lambda y, name: mc.glm(X, y, name).coef, y, name)
        yield Contest(f"{name}, {_label(X)}", ours, peer, 1e-5, X)


def families() -> None:
    contests = (contest for shape in SHAPES for contest in _families(problems.design(*shape)))
    report("Poisson and gamma regression", contests)


def _lasso_path(X: np.ndarray) -> Contest:
    y = problems.target(X, 20)
    alphas = np.abs((y - y.mean()) @ X).max() / len(y) * np.geomspace(1, 0.01, 100)

    def centred(path: Callable[..., Any], **options: Any) -> Callable[[], np.ndarray]:
        def run() -> np.ndarray:
            design = np.asfortranarray(X - X.mean(axis=0))
            return path(design, y - y.mean(), alphas=alphas, **options)[1].T

        return run

    peers = {}
    if sklearn := optional("sklearn.linear_model"):
        peers["scikit-learn"] = centred(sklearn.lasso_path, tol=1e-6, max_iter=100_000)
    if celer := optional("celer"):
        peers["celer"] = centred(partial(celer.celer_path, pb="lasso"), tol=1e-8, max_iter=100)
    if skglm := optional("skglm"):
        peers["skglm"] = centred(skglm.Lasso(fit_intercept=False, tol=1e-5).path)
    return Contest(_label(X), lambda: mc.lasso_path(X, y, alphas).coefs, peers, 1e-2)


def lasso_path() -> None:
    designs = (problems.design(*shape) for shape in [(200, 5_000), (500, 20_000)])
    report("Lasso path of 100 penalties on wide data", map(_lasso_path, designs))


def batched() -> None:
    X = problems.design(5000 * 50, 5)
    X, y = X.reshape(5000, 50, 5), problems.target(X).reshape(5000, 50)

    def by_lstsq(X: Any, y: Any) -> Any:
        return jnp.linalg.lstsq(jnp.column_stack([jnp.ones(len(X)), X]), y)[0][1:]

    ours = in_float64(jax.vmap(lambda X, y: mc.least_squares(X, y).coef))
    peers = {"vmap of jnp.linalg.lstsq": partial(in_float64(jax.vmap(by_lstsq)), X, y)}
    report("Many small fits", [Contest("5,000 of 50 × 5", partial(ours, X, y), peers, 1e-9)], 7)


def _descent(X: np.ndarray) -> Contest:
    """Optax gets standardised columns, and for nothing its best step and number of steps."""
    y, peers = problems.target(X), {}
    if optax := optional("optax"):
        smallest, *_, largest = np.linalg.eigvalsh(np.corrcoef(X.T))
        optimiser = optax.sgd(2 / (smallest + largest))

        def descend(X: Any, y: Any, steps: Any) -> Any:
            scales = X.std(axis=0)
            A, b = (X - X.mean(axis=0)) / scales, y - y.mean()

            def step(_: Any, state: tuple) -> tuple:
                gradient = jax.grad(lambda beta: jnp.mean((A @ beta - b) ** 2) / 2)(state[0])
                update, memory = optimiser.update(gradient, state[1])
                return optax.apply_updates(state[0], update), memory

            start = jnp.zeros(X.shape[1])
            return jax.lax.fori_loop(0, steps, step, (start, optimiser.init(start)))[0] / scales

        run, exact, steps = partial(in_float64(descend), X, y), mc.least_squares(X, y).coef, 20
        while relative_error(run(steps), exact) > 1e-6:
            steps += 4
        peers["Optax"] = partial(run, steps)
    return Contest(_label(X), lambda: _fitted(X, y, method="gd")[1:], peers, 2e-6)


def descent() -> None:
    designs = (problems.design(*shape) for shape in [(100_000, 20), (20_000, 200)])
    report("Gradient descent to 1e-6", map(_descent, designs))


def memory() -> None:
    """On a CPU, blocks and summaries are NumPy's, which tracemalloc sees."""
    layouts = {"C order": np.asarray, "Fortran order": np.asfortranarray}
    if pandas := optional("pandas"):
        layouts["data frame"] = pandas.DataFrame

    def measured(X: Any, y: np.ndarray) -> str:
        warm = race({"": partial(mc.least_squares, X, y)}, 3)[""].warm
        tracemalloc.start()
        mc.least_squares(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{peak / (8 * X.size):.0%} of X, {duration(warm)}"

    def row(X: np.ndarray) -> list[str]:
        y = problems.target(X)
        return [_label(X), *(measured(layout(X), y) for layout in layouts.values())]

    designs = (problems.design(*shape) for shape in SHAPES)
    print_table("Peak extra memory of least squares", ["problem", *layouts], map(row, designs))


def scaling() -> None:
    X = problems.design(10_000_000, 20)
    y = problems.target(X)
    mc.least_squares(X[:100_000], y[:100_000])

    def row(count: int) -> list[str]:
        first, warm, _ = race({"": partial(mc.least_squares, X[:count], y[:count])}, 3)[""]
        return [f"{count:,}", duration(first), duration(warm), f"{warm / count * 1e9:.0f} ns"]

    header = ["rows", "first call at this count", "warm", "per row"]
    print_table("Least squares on 20 columns", header, map(row, [1_000_000, 10_000_000]))


def _first_fit(model: str, rows: int) -> None:
    """Print the seconds of the first two fits in this process."""
    X = problems.design(rows, 20)
    y = problems.labels(X) if model in ("logistic", "lda") else problems.target(X)
    penalty = [0.05] * (model in ("ridge", "lasso"))
    print(*(seconds(lambda: getattr(mc, model)(X, y, *penalty).coef)[0] for _ in range(2)))


def first_calls() -> None:
    def cell(model: str, rows: int) -> str:
        code = f"from benchmarks.regression import _first_fit; _first_fit({model!r}, {rows})"
        first, warm = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
        return duration(first - warm)

    names = ["least_squares", "ridge", "lasso", "logistic", "lda"]
    rows = ([name, cell(name, 1000), cell(name, 1_000_000)] for name in names)
    title = "What the first fit in a new process adds to a warm one"
    print_table(title, ["model", "1,000 × 20", "1,000,000 × 20"], rows)


SECTIONS = {
    section.__name__: section
    for section in (
        *(least_squares, ill_conditioned, models, families, lasso_path, small, batched, descent),
        *(memory, scaling, first_calls),
    )
}


def main(*sections: str) -> None:
    """Run the named sections, or all."""
    if not set(sections) <= set(SECTIONS):
        raise SystemExit(f"The sections are: {', '.join(SECTIONS)}")
    for name in sections or SECTIONS:
        SECTIONS[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
