"""The lasso and the elastic net: their functions, and the fits that those return."""

from dataclasses import dataclass, field
from typing import Any

from matcalc.arrays import Array, ArrayLike
from matcalc.errors import InputError
from matcalc.optimize.options import read_choice, read_count, read_flag, read_fraction
from matcalc.regression.data.gate import read_data
from matcalc.regression.data.parameters import read_penalties, read_penalty
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.models.least_squares import least_squares
from matcalc.regression.numerics.elastic_net import Lasso, Path
from matcalc.regression.results.fit import (
    STATIC,
    Fit,
    PathFit,
    RegressionFit,
    coefficients,
    finalised,
    fit_class,
    path_members,
)
from matcalc.regression.results.summary import Summary


@fit_class
class LassoFit(RegressionFit):
    """A lasso or elastic-net fit. It has `converged` if it meets the optimality conditions."""

    alpha: Array
    iterations: Array | int
    l1_ratio: float = field(metadata=STATIC)
    penalty: str = field(metadata=STATIC)

    def summary(self) -> Summary:
        """The coefficients. Selection biases them, so they have no standard errors."""
        facts: dict[str, object] = {"alpha": self.alpha}
        if self.l1_ratio < 1:
            facts["l1_ratio"] = self.l1_ratio
        facts["coefficients that are not zero"] = (self.coef != 0).sum()
        facts["converged"] = self.converged
        title = "Elastic net" if self.l1_ratio < 1 else "Lasso"
        return self._plain_summary("Penalty alpha |b|₂" if self.penalty == "l2" else title, facts)


@fit_class
class LassoPath(PathFit, LassoFit):
    """Lasso fits along `alphas`. `coef` and `predict` are those of the last, at `alpha`."""


def lasso(
    X: ArrayLike,
    y: ArrayLike,
    alpha: ArrayLike,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    *,
    l1_ratio: float = 1.0,
    penalty: str = "l1",
    method: str = "auto",
    max_iter: int = 100_000,
) -> LassoFit:
    """Minimise Σ w r²/(2 Σ w) + alpha (l1_ratio |b|₁ + (1 − l1_ratio) |b|²/2).

    The other arguments are those of `least_squares`. Coefficients outside the support are
    exactly zero, and the run stops only when the optimality conditions hold to rounding error.

    `method="auto"` is an exact active-set method, and `method="proximal"` is accelerated proximal
    gradient descent. With `penalty="l2"` the penalty is the unsquared alpha |b|₂, which
    shrinks as ridge does, but zeroes all coefficients at once.
    """
    model = _read_model(intercept, l1_ratio, penalty, method, max_iter)
    if (strength := read_penalty(alpha)) is None:
        plain = least_squares(X, y, intercept, weights)
        members = {name: getattr(plain, name) for name in (*Fit.__dataclass_fields__, "alpha")}
        return LassoFit(**members, iterations=0, l1_ratio=model.l1_ratio, penalty=penalty)
    return _fit(_Solver(model, as_path=False), X, y, weights, strength[None])


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    alphas: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    *,
    l1_ratio: float = 1.0,
    penalty: str = "l1",
    method: str = "auto",
    max_iter: int = 100_000,
) -> LassoPath:
    """Fit `lasso` at each of `alphas`, starting each fit from that of the next larger penalty.

    By default there are 100, from the one that zeroes every coefficient to a thousandth of it.
    """
    model = _read_model(intercept, l1_ratio, penalty, method, max_iter)
    return _fit(_Solver(model, as_path=True), X, y, weights, read_penalties(alphas))


def _read_model(
    intercept: bool, l1_ratio: float, penalty: str, method: str, max_iter: int
) -> Lasso:
    ratio = read_fraction(l1_ratio, "l1_ratio")
    method = read_choice(method, "method", "auto", "proximal")
    if read_choice(penalty, "penalty", "l1", "l2") == "l2":
        if ratio != 1:
            raise InputError(f"l1_ratio is {ratio}, but applies only to penalty='l1'.")
        method = "l2"
    leading = int(read_flag(intercept, "intercept"))
    return Lasso(leading, ratio, method, read_count(max_iter, "max_iter"))


@dataclass(frozen=True)
class _Solver:
    model: Lasso
    as_path: bool

    def __call__(self, rows: Rows, alphas: Array | None) -> tuple[LassoFit, Path]:
        path, model = self.model.solve(rows, alphas), self.model
        parameters = path.scaling.in_data_units(path.theta)
        parameters = parameters if self.as_path else parameters[:, 0]
        members = coefficients(parameters, model.leading, path.converged, rows.origin)
        members |= {
            "alpha": path.alphas[-1],
            "iterations": path.iterations,
            "l1_ratio": model.l1_ratio,
            "penalty": "l2" if model.method == "l2" else "l1",
        }
        if self.as_path:
            return LassoPath(**path_members(members, -1), alphas=path.alphas), path
        return LassoFit(**members), path


def _fit(
    solver: _Solver, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, alphas: Array | None
) -> Any:
    data = read_data(X, y, weights, alphas).centred(bool(solver.model.leading))
    fit, path = data.fit(solver, alphas)
    advice = "The lasso's optimality conditions do not hold yet. Raise max_iter or alpha."
    return finalised(fit, data, path.unsolved, advice)
