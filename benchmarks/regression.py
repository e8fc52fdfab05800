"""Time the fits beside their peers, from NumPy arrays to coefficients.

Usage: python -m benchmarks.regression [SECTION ...]

The section `targets` runs those that have a target, and sums them up in one table.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc
from benchmarks import problems
from benchmarks.peers import in_float64, least_squares_peers, optional
from benchmarks.timing import duration, print_table, race, relative_error, seconds

SHAPES = [(800_000, 25), (250_000, 80), (24_000, 800)]
SMALL_SHAPES = [(100, 3), (700, 6), (3_000, 14), (10_000, 30)]
LINEAR, SOLVERS = "sklearn.linear_model", ["newton-cholesky", "lbfgs"]
TIGHT = {"tol": 1e-8, "max_iter": 1000}
FLOOR = "one X'X"
COMPILING = 0.5  # Seconds that a first call may add.
JITTED: dict[str, Callable[..., Any]] = {
    "lstsq": lambda X, y: jnp.linalg.lstsq(jnp.column_stack([jnp.ones(len(X)), X]), y)[0][1:],
    "least_squares": lambda X, y: mc.least_squares(X, y).coef,
    "ridge": lambda X, y: mc.ridge(X, y, 1.0).coef,
}


class Contest(NamedTuple):
    """Calls that return the same coefficients, to within `tolerance`."""

    name: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    tolerance: float
    floor_of: np.ndarray | None = None


def _contenders(contest: Contest) -> dict[str, float]:
    """The error of each peer that agrees with matcalc, and might be the fastest to do so."""
    answer = contest.ours()
    trials = {peer: seconds(call) for peer, call in contest.peers.items()}
    errors = {peer: relative_error(result, answer) for peer, (_, result) in trials.items()}
    times = {peer: trials[peer][0] for peer in errors if errors[peer] <= contest.tolerance}
    if trials and not times:
        raise SystemExit(f"{contest.name}: no peer is within {contest.tolerance} of matcalc")
    return {p: errors[p] for p in times if times[p] <= 1.5 * min(times.values()) + COMPILING}


def _summed_up(gains: list[float]) -> str:
    if len(gains) < 2:
        return f"{gains[0]:.1f}×" if gains else "no peer installed"
    return f"{geometric_mean(gains):.1f}×, worst {min(gains):.1f}×"


def report(title: str, contests: Iterable[Contest], rounds: int = 3) -> str:
    """Print a row for each contest, and sum up the gains on the fastest peers that agree."""
    gains = []

    def row(contest: Contest) -> list[str]:
        name, ours, peers, _, X = contest
        first, errors = seconds(ours)[0], _contenders(contest)
        floor = {} if X is None else {FLOOR: lambda: X.T @ X}
        times = race({"matcalc": ours, **{peer: peers[peer] for peer in errors}, **floor}, rounds)
        mine, ranked = times["matcalc"], sorted(errors, key=lambda peer: times[peer].warm)
        gains.extend(times[peer].warm / mine.warm for peer in ranked[:1])
        return [
            name,
            duration(first),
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
        print(f"\nGeometric mean of the gains: {_summed_up(gains)}")
    return _summed_up(gains)


def _label(X: np.ndarray) -> str:
    return f"{len(X):,} × {X.shape[1]:,}"


def _fitted(X: Any, y: np.ndarray, **options: Any) -> np.ndarray:
    fit = mc.least_squares(X, y, **options)
    return np.r_[fit.intercept, fit.coef]


def _least_squares(X: np.ndarray, tolerance: float, *only: str) -> Contest:
    y, peers = problems.target(X), least_squares_peers().items()
    calls = {name: partial(fit, X, y, True) for name, fit in peers if not only or name in only}
    return Contest(_label(X), partial(_fitted, X, y), calls, tolerance, X)


def least_squares() -> str:
    contests = (_least_squares(problems.design(*shape), 1e-9) for shape in SHAPES)
    return report("Least squares", contests)


def ill_conditioned() -> None:
    designs = (problems.ill_conditioned(*shape) for shape in SHAPES)
    contests = (_least_squares(X, 1e-4, "NumPy") for X in designs)
    report("Least squares, ill-conditioned (QR)", contests)


def _estimators(
    X: np.ndarray, y: np.ndarray, path: str, option: str, choices: Iterable[Any], **options: Any
) -> dict[str, Callable]:
    """A library's estimator with each of the `choices` for an option, such as its solver."""
    module, _, name = path.rpartition(".")
    if not (models := optional(module)):
        return {}

    def fit(choice: Any) -> np.ndarray:
        return getattr(models, name)(**{option: choice}, **options).fit(X, y).coef_.squeeze()

    library = module.partition(".")[0].replace("sklearn", "scikit-learn")
    return {f"{library} ({option}={choice})": partial(fit, choice) for choice in choices}


def _penalised(X: np.ndarray, floor: np.ndarray | None) -> Iterator[Contest]:
    y, classes = problems.target(X, max(X.shape[1] // 4, 1)), problems.labels(X)
    ridge = _estimators(X, y, f"{LINEAR}.Ridge", "solver", ["cholesky"], alpha=1.0)
    lasso = _estimators(X, y, f"{LINEAR}.Lasso", "precompute", [True, False], alpha=0.05, tol=1e-8)
    logistic = _estimators(X, classes, f"{LINEAR}.LogisticRegression", "solver", SOLVERS, **TIGHT)
    yield Contest(f"ridge, {_label(X)}", lambda: mc.ridge(X, y, 1.0).coef, ridge, 1e-9, floor)
    yield Contest(f"lasso, {_label(X)}", lambda: mc.lasso(X, y, 0.05).coef, lasso, 1e-5, floor)
    ours = partial(mc.logistic, X, classes, 1.0)
    yield Contest(f"logistic, {_label(X)}", lambda: ours().coef, logistic, 1e-5, floor)


def _small_models(X: np.ndarray) -> Iterator[Contest]:
    plain = _least_squares(X, 1e-9, "scikit-learn")
    yield plain._replace(name=f"least squares, {plain.name}", floor_of=None)
    yield from _penalised(X, None)


def small() -> str:
    contests = (c for shape in SMALL_SHAPES for c in _small_models(problems.design(*shape)))
    return report("Small fits", contests, 7)


def _tall_models(X: np.ndarray) -> Iterator[Contest]:
    yield from _penalised(X, X)
    classes, path = problems.labels(X), "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    lda = _estimators(X, classes, path, "solver", ["lsqr"])
    yield Contest(f"LDA, {_label(X)}", lambda: mc.lda(X, classes).coef, lda, 1e-9, X)


def models() -> str:
    contests = (contest for shape in SHAPES for contest in _tall_models(problems.design(*shape)))
    return report("Ridge, lasso, logistic regression and LDA", contests)


def _families(X: np.ndarray) -> Iterator[Contest]:
    rng, scores = np.random.default_rng(2), problems.target(X)
    mean = np.exp((scores - scores.mean()) / (2 * scores.std()))
    for name, typed, y in (
        ("poisson", "exp(eta) - y*eta", rng.poisson(mean)),
        ("gamma", "y*exp(-eta) + eta", rng.gamma(2, mean)),
    ):
        path, glum = f"{LINEAR}.{name.title()}Regressor", "glum.GeneralizedLinearRegressor"
        peers = _estimators(X, y, path, "solver", SOLVERS, alpha=0.0, **TIGHT)
        peers |= _estimators(X, y, glum, "solver", ["irls-ls"], family=name, gradient_tol=1e-8)
        for label, family in ((name, name), (f"{name} typed", typed)):
            ours = partial(lambda y, family: mc.glm(X, y, family).coef, y, family)
            yield Contest(f"{label}, {_label(X)}", ours, peers, 1e-5, X)


def families() -> str:
    shapes = [(400_000, 25), (120_000, 80)]
    contests = (contest for shape in shapes for contest in _families(problems.design(*shape)))
    return report("Poisson and gamma regression", contests)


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

    ours = in_float64(jax.vmap(JITTED["least_squares"]))
    peers = {"vmap of jnp.linalg.lstsq": partial(in_float64(jax.vmap(JITTED["lstsq"])), X, y)}
    report("Many small fits", [Contest("5,000 of 50 × 5", partial(ours, X, y), peers, 1e-9)], 7)


def warm_jit() -> str:
    X = problems.design(1000, 10)
    with jax.enable_x64(True):
        arrays = jax.device_put((X, problems.target(X)))
        ours, peer = (
            partial(jax.jit(JITTED[name]), *arrays) for name in ("least_squares", "lstsq")
        )
        contest = Contest(_label(X), ours, {"jnp.linalg.lstsq": peer}, 1e-9)
        return report("A warm jitted fit", [contest], 9)


@cache
def _bytecode_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def _in_new_process(call: str) -> list[float]:
    """The numbers that it prints, in its second run. That has bytecode, as pip would leave."""
    command = [sys.executable, "-c", f"from benchmarks import regression; regression.{call}"]
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _bytecode_folder().name}
    outputs = [subprocess.check_output(command, env=os.environ | settings) for _ in range(2)]
    return [float(word) for word in outputs[-1].split()]


def _first_jitted(name: str, jitted: bool) -> None:
    """Print the seconds of a first fit on JAX arrays, with the import of matcalc's models."""
    jax.config.update("jax_enable_x64", True)
    X = problems.design(200, 5)
    arrays = jax.device_put((X, problems.target(X)))
    print(seconds(partial(jax.jit(JITTED[name]) if jitted else JITTED[name], *arrays))[0])


def first_jit() -> str:
    def first(name: str, jitted: bool) -> float:
        return _in_new_process(f"_first_jitted({name!r}, {jitted})")[0]

    names, peer = ("least_squares", "ridge"), first("lstsq", True)
    inside = {f"{name}, inside jax.jit": first(name, True) for name in names}
    times = inside | {f"{name}, on JAX arrays": first(name, False) for name in names}
    rows = ([k, duration(time), duration(peer), f"{time / peer:.1f}×"] for k, time in times.items())
    header = ["200 × 5", "matcalc", "jitted jnp.linalg.lstsq", "times as long"]
    print_table("The first compiled fit in a new process", header, rows)
    return " and ".join(f"{time / peer:.1f}" for time in inside.values()) + " times as long"


def _minimisation(name: str, f: Callable[..., Any], start: np.ndarray, others: dict) -> Contest:
    """L-BFGS-B gets its arrays on the device for nothing, and is told when to stop.

    That is at its first step with ten digits, or if it never has them, near its least error.
    """
    from scipy import optimize

    evaluate, others = jax.jit(jax.value_and_grad(f)), jax.device_put(others)

    def on_host(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = evaluate(x, **others)
        return float(value), np.asarray(gradient)

    def by_scipy(steps: int, watch: Callable | None = None) -> np.ndarray:
        options = {"method": "L-BFGS-B", "options": {"ftol": 0, "gtol": 0, "maxiter": steps}}
        return optimize.minimize(on_host, start, jac=True, callback=watch, **options).x

    def ours() -> np.ndarray:
        return mc.minimize(f, start, **others).x

    # A copy of f is compiled apart, which leaves the first call's time to be measured.
    answer, errors = mc.minimize(partial(f), start, **others).x, []
    by_scipy(15_000, lambda x: errors.append(relative_error(x, answer)))
    steps = 1 + int(np.argmax(np.array(errors) <= max(2 * min(errors), 1e-10)))
    return Contest(name, ours, {"L-BFGS-B": partial(by_scipy, steps)}, 1e-5)


def minimize() -> str:
    with jax.enable_x64(True):
        return report("minimize", (_minimisation(*problem) for problem in problems.objectives()))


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
        first, warm = _in_new_process(f"_first_fit({model!r}, {rows})")
        return duration(first - warm)

    names = ["least_squares", "ridge", "lasso", "logistic", "lda"]
    rows = ([name, cell(name, 1000), cell(name, 1_000_000)] for name in names)
    title = "What the first fit in a new process adds to a warm one"
    print_table(title, ["model", "1,000 × 20", "1,000,000 × 20"], rows)


TARGETS = {
    small: ("Small fits, against scikit-learn", "2×, worst 1×"),
    first_jit: ("A first jitted fit, against jnp.linalg.lstsq", "at most 4 times as long"),
    models: ("Tall ridge, lasso, logistic and LDA, against scikit-learn", "3×, worst 1.3×"),
    families: ("Tall Poisson and gamma, against glum and scikit-learn", "2.5×, worst 1.5×"),
    least_squares: ("Large least squares, against the fastest peer", "4×, worst 2×"),
    warm_jit: ("A warm jitted fit, against jnp.linalg.lstsq", "1×"),
    minimize: ("minimize, against L-BFGS-B", "1.5×, worst 1×"),
}


def targets() -> None:
    rows = [[work, section(), target] for section, (work, target) in TARGETS.items()]
    print_table("Targets", ["work", "measured: geometric mean", "target"], rows)


OTHERS = (ill_conditioned, lasso_path, batched, descent, memory, scaling, first_calls)
SECTIONS = {section.__name__: section for section in (targets, *TARGETS, *OTHERS)}


def main(*sections: str) -> None:
    """Run the named sections, or all."""
    if not set(sections) <= set(SECTIONS):
        raise SystemExit(f"The sections are: {', '.join(SECTIONS)}")
    for name in sections or [section.__name__ for section in (targets, *OTHERS)]:
        SECTIONS[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
