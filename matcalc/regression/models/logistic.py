"""Logistic regression: the smooth model of the log loss, or of cross-entropy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from matcalc.arrays import Array, ArrayLike, namespace
from matcalc.errors import InputError, SeparationError
from matcalc.identities import losses
from matcalc.optimize.options import read_count, read_flag
from matcalc.regression.data.gate import Data, read_data
from matcalc.regression.data.labels import with_classes
from matcalc.regression.data.parameters import read_penalty
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.models.glm import finalised_newton_fit, newton_members, receding_columns
from matcalc.regression.numerics.likelihood import Likelihood
from matcalc.regression.numerics.losses import Constants, CrossEntropy, Loss, RowLoss
from matcalc.regression.numerics.sandwich import Sandwich
from matcalc.regression.numerics.smooth import Status
from matcalc.regression.results.classifier import ClassifierFit
from matcalc.regression.results.fit import fit_class
from matcalc.regression.results.inference import SmoothFit

LOG_LOSS = RowLoss(losses.log_loss)


def _loss_of(classes: int) -> Loss:
    return LOG_LOSS if classes == 2 else CrossEntropy(classes)


@fit_class
class LogisticFit(SmoothFit, ClassifierFit):
    """A logistic fit. With more than two classes, the rows of `coef` sum to zero.

    Standard errors come from the inverse Hessian, penalty included, and count a weight as a
    frequency. `null_log_likelihood` is that of the classes' shares alone.
    """

    log_likelihood: Array
    null_log_likelihood: Array
    iterations: Array

    def _sandwich(self) -> tuple[Sandwich, Constants]:
        return Sandwich(_loss_of(len(self._classes)), frequencies=True), {}

    def _read_fitted(self, X: ArrayLike, y: ArrayLike, **others: Any) -> Data:
        if others["offset"] is not None:
            raise InputError('A logistic fit has no offset. For one, use glm(X, y, "binomial").')
        return with_classes(self._read(X, y, read_y=False, **others), y, self.classes)[0]

    def _facts(self) -> tuple[str, dict[str, object]]:
        return "Logistic regression", {
            "rows": self.rows,
            "log-likelihood": self.log_likelihood,
            "McFadden's pseudo-R²": 1 - self.log_likelihood / self.null_log_likelihood,
            "iterations": self.iterations,
        }


def logistic(
    X: ArrayLike,
    y: ArrayLike,
    alpha: ArrayLike = 0.0,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    max_iter: int = 500,
) -> LogisticFit:
    """Minimise the summed log loss + alpha |b|²/2, by Newton's method.

    y holds labels of any one type. More than two classes give the multinomial model. `classes`
    fixes their order, and is needed when y is traced or holds fractions. Without a penalty,
    classes that a hyperplane separates raise a `SeparationError`; under `jit` or `vmap` the fit
    then has `converged` false and NaN coefficients.
    """
    penalty = read_penalty(alpha)
    leading, steps = int(read_flag(intercept, "intercept")), read_count(max_iter, "max_iter")
    data, labels = with_classes(read_data(X, y, weights, penalty, read_y=False), y, classes)
    model = Likelihood(_loss_of(len(labels)), leading, steps, from_zero=True)
    fit, status = data.centred(intercept).fit(_Logistic(model), penalty)
    if (columns := receding_columns(status, data)) is not None:
        raise SeparationError(
            f"The classes are separated, chiefly by {columns}: some rows can be predicted "
            "perfectly, so the likelihood has no maximum and coefficients would be infinite. "
            "Add a penalty, such as alpha=1.0, or drop such a column."
        )
    return finalised_newton_fit(replace(fit, _classes=labels), status, data, steps)


@dataclass(frozen=True)
class _Logistic:
    """The solver, from rows to a fit."""

    model: Likelihood

    def __call__(self, rows: Rows, alpha: Array | None) -> tuple[LogisticFit, Status]:
        solution = self.model.solve(rows, alpha, {})
        totals = rows.without_design().fold(self._class_weights)
        fit = LogisticFit(
            **newton_members(solution, self.model.loss, alpha, rows.origin),
            log_likelihood=-solution.totals.loss[0] * solution.scaling.weight_unit,
            null_log_likelihood=totals @ namespace(totals).log(totals / totals.sum()),
        )
        return fit, solution.status

    def _class_weights(self, block: Block) -> Array:
        indicators = block.response == np.arange(self.model.loss.width + 1)[:, None]
        return indicators.astype(block.weights.dtype) @ block.weights
