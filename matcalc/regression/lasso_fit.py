"""The lasso and the elastic net: their functions, and the fits that those return."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from matcalc.errors import InputError
from matcalc.optimize.control import known_true
from matcalc.optimize.options import read_choice, read_count, read_flag, read_fraction
from matcalc.optimize.result import warn
from matcalc.regression.fits import (
    STATIC,
    PathFit,
    RegressionFit,
    failed,
    fit_class,
    unless_failed,
)
from matcalc.regression.inputs import Data, read_data, read_penalties, read_penalty
from matcalc.regression.linear import least_squares
from matcalc.regression.report import Summary
from matcalc.regression.rows import Rows
from matcalc.regression.sparse import Lasso


@fit_class
class LassoFit(RegressionFit):
    """A lasso or elastic-net fit. It has `converged` if it meets the optimality conditions."""

    alpha: Any
    iterations: Any
    l1_ratio: float = field(metadata=STATIC)
    penalty: str = field(metadata=STATIC)

    def summary(self) -> Summary:
        """The coefficients. Selection biases them, so they have no standard errors."""
        facts = {"alpha": self.alpha, "l1_ratio": self.l1_ratio} if self.l1_ratio < 1 else {}
        facts |= {
            "alpha": self.alpha,
            "coefficients that are not zero": (self.coef != 0).sum(),
            "converged": self.converged,
        }
        title = "Elastic net" if self.l1_ratio < 1 else "Lasso"
        return self._plain_summary("Penalty alpha |b|₂" if self.penalty == "l2" else title, facts)


@fit_class
class LassoPath(PathFit, LassoFit):
    """Lasso fits along `alphas`. `coef` and `predict` are those of the last, at `alpha`."""


Fitted = TypeVar("Fitted", bound=LassoFit)


def lasso(
    X: Any,
    y: Any,
    alpha: Any,
    intercept: bool = True,
    weights: Any = None,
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
    gradient descent. With `penalty="l2"` the penalty is the unsquared alpha |b|₂, which the
    proximal solver handles: it shrinks as ridge does, but zeroes all coefficients at once.
    """
    model = _read_model(intercept, l1_ratio, penalty, method, max_iter)
    alpha = read_penalty(alpha)
    if known_true(alpha == 0):
        plain = least_squares(X, y, intercept, weights)
        shared = ("coef", "intercept", "converged", "has_intercept", "names", "alpha")
        members = {name: getattr(plain, name) for name in shared}
        return LassoFit(**members, iterations=0, l1_ratio=model.l1_ratio, penalty=penalty)
    data = read_data(X, y, weights, alpha)
    return _deliver(data.run(_Fitting(model, as_path=False), alpha[None]), data)


def lasso_path(
    X: Any,
    y: Any,
    alphas: Any = None,
    intercept: bool = True,
    weights: Any = None,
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
    alphas = None if alphas is None else read_penalties(alphas)
    data = read_data(X, y, weights, alphas)
    return _deliver(data.run(_Fitting(model, as_path=True), alphas), data)


def _read_model(intercept: Any, l1_ratio: Any, penalty: Any, method: Any, max_iter: Any) -> Lasso:
    ratio = read_fraction(l1_ratio, "l1_ratio")
    method = read_choice(method, "method", "auto", "proximal")
    if read_choice(penalty, "penalty", "l1", "l2") == "l2":
        if ratio != 1:
            raise InputError(f"l1_ratio is {ratio}, but applies only to penalty='l1'.")
        method = "length"
    leading = int(read_flag(intercept, "intercept"))
    return Lasso(leading, ratio, method, read_count(max_iter, "max_iter"))


@dataclass(frozen=True)
class _Fitting:
    model: Lasso
    as_path: bool

    def __call__(self, rows: Rows, alphas: Any) -> Any:
        solved = self.model(rows, alphas)
        parameters = unless_failed(solved.converged, solved.parameters)
        members: dict[str, Any] = PathFit._members(parameters, self.model.leading, -1) | {
            "converged": solved.converged,
            "alpha": solved.alphas[-1],
            "iterations": solved.iterations,
            "l1_ratio": self.model.l1_ratio,
            "penalty": "l2" if self.model.method == "length" else "l1",
        }
        if self.as_path:
            return LassoPath(**members, alphas=solved.alphas)
        del members["coefs"], members["intercepts"]
        return LassoFit(**members)


def _deliver(fit: Fitted, data: Data) -> Fitted:
    fit = fit._delivered(data)
    if failed(fit):
        warn(
            f"The lasso did not meet its optimality conditions in {fit.iterations} steps. "
            "Raise max_iter or alpha."
        )
    return fit
