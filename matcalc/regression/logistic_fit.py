"""Logistic regression: its function, and the fit that it returns."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from matcalc.errors import SeparationError
from matcalc.optimize.control import known_true, namespace
from matcalc.optimize.dense import norms
from matcalc.optimize.options import read_count, read_flag, read_fraction
from matcalc.optimize.result import warn
from matcalc.regression.fits import (
    failed,
    fit_class,
    split_parameters,
    unless_failed,
    warn_of_dependence,
)
from matcalc.regression.implicit import solve_implicitly
from matcalc.regression.inputs import active_penalty, read_penalty
from matcalc.regression.labels import ClassifierFit, read_labelled
from matcalc.regression.likelihood import Logistic, Status
from matcalc.regression.log_loss import contrasts
from matcalc.regression.report import Summary, inference_columns, p_values, quantile
from matcalc.regression.rows import Rows
from matcalc.regression.tables import describe_columns


@fit_class
class LogisticFit(ClassifierFit):
    """A logistic fit. With more than two classes, the rows of `coef` sum to zero.

    Standard errors come from the inverse Hessian, penalty included, and count a weight as a
    frequency. `null_log_likelihood` is that of the classes' shares alone.
    """

    stderr: Any
    intercept_stderr: Any
    log_likelihood: Any
    null_log_likelihood: Any
    rank: Any
    rows: Any
    alpha: Any
    iterations: Any

    @property
    def p_values(self) -> np.ndarray:
        """The two-sided p-value of each coefficient, by Wald's test."""
        with np.errstate(all="ignore"):
            return p_values(self.coef / self.stderr)

    def confidence_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and the upper ends of each coefficient's Wald interval."""
        margin = quantile(read_fraction(level, "level", ends=False)) * self.stderr
        return self.coef - margin, self.coef + margin

    def summary(self, *, level: float = 0.95) -> Summary:
        """The coefficients with their standard errors, z, p and confidence intervals."""
        level = read_fraction(level, "level", ends=False)

        def columns(index: int) -> dict[str, Any]:
            estimates = self._joined(self.intercept, self.coef)[index]
            errors = self._joined(self.intercept_stderr, self.stderr)[index]
            return inference_columns(estimates, errors, level)

        tables = self._tables(columns)
        facts = {
            "rows": self.rows,
            "log-likelihood": self.log_likelihood,
            "McFadden's pseudo-R²": 1 - self.log_likelihood / self.null_log_likelihood,
            "Newton steps": self.iterations,
            "converged": self.converged,
        }
        penalty = f", alpha = {self.alpha:g}" if self.alpha else ""
        return Summary(f"Logistic regression{penalty}", facts, tables)


def logistic(
    X: Any,
    y: Any,
    alpha: Any = 0.0,
    intercept: bool = True,
    weights: Any = None,
    *,
    classes: Any = None,
    max_iter: int = 500,
) -> LogisticFit:
    """Minimise the summed log loss + alpha |b|²/2, by Newton's method.

    y holds labels of any one type. More than two classes give the multinomial model. `classes`
    fixes their order, and is needed when y is traced. Without a penalty, classes that a
    hyperplane separates raise a `SeparationError`; under `jit` or `vmap` the fit then has
    `converged` false and NaN coefficients.
    """
    alpha = read_penalty(alpha)
    leading, steps = int(read_flag(intercept, "intercept")), read_count(max_iter, "max_iter")
    data, labels = read_labelled(X, y, weights, classes, alpha)
    fitting = _Fitting(Logistic(leading, len(labels), steps), labels, tuple(map(type, labels)))
    fit, status = data.run(fitting, active_penalty(alpha))
    fit = fit._delivered(data)
    if known_true(status.separated):
        columns = describe_columns(np.flatnonzero(jax.device_get(status.separating)), data.names)
        raise SeparationError(
            f"The classes are separated, chiefly by {columns}: some rows can be predicted "
            "perfectly, so the likelihood has no maximum and coefficients would be infinite. "
            "Add a penalty, such as alpha=1.0, or drop such a column."
        )
    if failed(fit):
        warn(
            f"Newton's method did not converge in {fit.iterations} steps. Raise max_iter or alpha."
        )
    elif known_true(fit.alpha == 0):
        warn_of_dependence(fit.rank, status.dependent, leading, data.names)
    return fit


@dataclass(frozen=True)
class _Fitting:
    model: Logistic
    labels: tuple
    kinds: tuple  # Of the labels, since a compiled program would take False for 0.

    def __call__(self, rows: Rows, alpha: Any) -> tuple[LogisticFit, Status]:
        frame, theta, root, _, statistics, rank, status = solve_implicitly(self.model, rows, alpha)
        xp, classes = namespace(theta), self.model.classes
        scoring = (np.ones((1, 1)) if classes == 2 else contrasts(classes)).astype(theta.dtype)

        def reported(columns: Any) -> Any:
            """Columns of parameters before centring, indexed by parameter, class and column."""
            uncentred = frame.uncentred(columns.reshape(frame.parameters, -1))
            return scoring.T @ uncentred.reshape(frame.parameters, classes - 1, -1)

        parameters = reported(theta)[:, :, 0] / frame.parameter_units()
        deviations = norms(reported(root).reshape(parameters.size, -1), axis=1)
        errors = deviations.reshape(parameters.shape) / frame.parameter_units()
        converged = status.converged & xp.isfinite(parameters).all()
        intercept, coef = split_parameters(unless_failed(converged, parameters), frame.leading)
        intercept_stderr, stderr = split_parameters(errors / frame.weight_unit**0.5, frame.leading)
        loss, totals, count = statistics
        fit = LogisticFit(
            coef=coef,
            intercept=intercept,
            converged=converged,
            has_intercept=bool(frame.leading),
            _classes=self.labels,
            stderr=stderr,
            intercept_stderr=intercept_stderr,
            log_likelihood=-loss * frame.weight_unit,
            null_log_likelihood=totals @ xp.log(totals / totals.sum()) * frame.weight_unit,
            rank=rank,
            rows=count,
            alpha=xp.zeros((), theta.dtype) if alpha is None else alpha,
            iterations=status.iterations,
        )
        return fit, status
