"""The fit that least squares and ridge regression return, and the inference from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from matcalc.arrays import full_precision
from matcalc.errors import InputError
from matcalc.optimize.control import epsilon, namespace
from matcalc.optimize.options import read_choice, read_fraction
from matcalc.regression.fits import RegressionFit, fit_class, split_parameters
from matcalc.regression.frame import Frame
from matcalc.regression.inputs import read_data, read_weights
from matcalc.regression.report import Summary, inference_columns, p_values, quantile
from matcalc.regression.rows import Block, Rows
from matcalc.regression.tables import map_rows

ROBUST_KINDS = ("HC0", "HC1", "HC2", "HC3")


def variances(rows: Any, middle: Any) -> Any:
    """The diagonal of rows @ middle @ rows.T, where None stands for the identity."""
    return abs(((rows if middle is None else rows @ middle) * rows).sum(axis=-1))


@fit_class
class LinearFit(RegressionFit):
    """A least-squares or ridge fit.

    `rank` counts the intercept, and `rows` the rows of positive weight. `dof` is the residual
    degrees of freedom: `rows` less the trace of the hat matrix. Without an intercept,
    `r_squared` is uncentred. A ridge fit's standard errors measure its variance, not its bias.
    `history` is the mean squared error at each step of gradient descent, if that was the method.
    """

    stderr: Any
    intercept_stderr: Any
    residual_std: Any
    r_squared: Any
    rank: Any
    rows: Any
    dof: Any
    alpha: Any
    history: Any
    _geometry: tuple[Frame, Any, Any]  # The frame, root and curvature of a `Solution`.
    _theta: Any

    @property
    def t_values(self) -> Any:
        """Each coefficient over its standard error."""
        with np.errstate(all="ignore"):
            return self.coef / self.stderr

    @property
    def p_values(self) -> np.ndarray:
        """The two-sided p-value of each coefficient."""
        return p_values(self.t_values, self.dof)

    @property
    def condition_number(self) -> Any:
        """Of the weighted design with its column of ones and any penalty, in X's own units."""
        frame, root, _ = self._geometry
        xp = namespace(root)
        inverse = frame.uncentred(root) / frame.parameter_units()
        values = xp.linalg.svd(inverse, compute_uv=False)
        with np.errstate(all="ignore"):
            return xp.where(self.rank < frame.parameters, np.inf, values[0] / values[-1])[()]

    def confidence_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and the upper ends of each coefficient's interval."""
        margin = quantile(read_fraction(level, "level", ends=False), self.dof) * self.stderr
        return self.coef - margin, self.coef + margin

    def predict_interval(
        self, X: Any, level: float = 0.95, *, kind: str = "prediction", weights: Any = None
    ) -> tuple[Any, Any]:
        """The lower and the upper ends of an interval at each row.

        It is for a new observation of the given `weights`, or with `kind="confidence"` for the
        mean response.
        """
        read_choice(kind, "kind", "prediction", "confidence")
        width = quantile(read_fraction(level, "level", ends=False), self.dof)
        design = self._design(X)
        variance, predicted = self._variance(design, self._geometry[2]), self.predict(design)
        if kind == "prediction":
            weights = read_weights(weights, len(design))
            with np.errstate(divide="ignore"):
                variance = variance + (1 if weights is None else 1 / weights)
        margin = width * namespace(variance).outer(variance**0.5, self.residual_std)
        margin = margin.reshape(predicted.shape).astype(predicted.dtype)
        return predicted - margin, predicted + margin

    def leverage(self, X: Any, weights: Any = None) -> Any:
        """The diagonal of the hat matrix, given the rows and weights that were fitted."""
        design = self._design(X)
        weights = read_weights(weights, len(design))
        leverage = self._variance(design, None) * (1 if weights is None else weights)
        return leverage.astype(self.coef.dtype)

    def _variance(self, design: Any, middle: Any) -> Any:
        frame, root, _ = self._geometry
        return (
            map_rows(lambda X: variances(frame.scaled(X) @ root, middle), design)
            / frame.weight_unit
        )

    def robust_stderr(
        self, X: Any, y: Any, kind: str = "HC3", *, weights: Any = None
    ) -> tuple[Any, Any]:
        """The standard errors of `coef` and of `intercept`, robust to unequal variances.

        `kind` is "HC0", "HC1", "HC2" or "HC3". Pass the rows and weights that were fitted.
        """
        power = max(ROBUST_KINDS.index(read_choice(kind, "kind", *ROBUST_KINDS)) - 1, 0)
        design = self._design(X)
        data = read_data(design, self._targets(y, len(design)), weights, self.coef)
        frame, root, _ = self._geometry
        count, middles = data.run(_Sandwich(power), frame, root, self._theta)
        if isinstance(count, np.ndarray | np.generic) and count != self.rows:
            raise InputError(
                f"X has {count} rows of positive weight, but {self.rows} were fitted. "
                "Robust errors need the same rows and weights."
            )
        xp = namespace(middles)
        with full_precision():
            spread = xp.stack([variances(frame.uncentred(root), middle) for middle in middles], 1)
        inflation = self.rows / self.dof if kind == "HC1" else 1
        errors = xp.sqrt(spread * inflation) / frame.parameter_units() * frame.y_unit
        intercept, slopes = split_parameters(errors.astype(self.coef.dtype), frame.leading)
        return slopes, intercept

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        robust: str | None = None,
        weights: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """The coefficients with their standard errors, t, p and confidence intervals.

        For `robust` errors, "HC0" to "HC3", pass the rows and weights that were fitted. Their
        tests use the normal distribution.
        """
        level = read_fraction(level, "level", ends=False)
        if (robust is None) != (X is None):
            raise InputError(
                'A fit holds no rows, so robust errors take summary(X, y, robust="HC3").'
            )
        stderr, intercept_stderr = self.stderr, self.intercept_stderr
        if robust is not None:
            kind = read_choice(robust, "robust", *ROBUST_KINDS)
            stderr, intercept_stderr = self.robust_stderr(X, y, kind, weights=weights)

        def columns(index: int) -> dict[str, Any]:
            estimates = self._joined(self.intercept, self.coef)[index]
            errors = self._joined(intercept_stderr, stderr)[index]
            return inference_columns(estimates, errors, level, None if robust else self.dof)

        tables = self._tables(columns)
        facts = {
            "rows": self.rows,
            "rank": self.rank,
            "residual degrees of freedom": self.dof,
            "residual standard deviation": self.residual_std,
            "R²" if self.has_intercept else "R² (uncentred)": self.r_squared,
            "condition number": self.condition_number,
            "standard errors": robust or "classical",
            "converged": self.converged,
        }
        title = f"Ridge regression, alpha = {self.alpha:g}" if self.alpha else "Least squares"
        return Summary(title, facts, tables)


@dataclass(frozen=True)
class _Sandwich:
    """The middle of the robust covariance, with squared residuals over (1 − leverage)^power."""

    power: int

    def __call__(self, rows: Rows, *parameters: Any) -> tuple[Any, Any]:
        return rows.fold(self._summarise, *parameters)

    def _summarise(self, block: Block, frame: Frame, root: Any, theta: Any) -> Any:
        xp, table = namespace(block.X), frame.table(block)
        design, targets = table[:, : frame.parameters], table[:, frame.parameters :]
        rotated, squares = design @ root, (targets - design @ theta) ** 2
        # A row of leverage 1 is fitted exactly, and tells nothing of its variance.
        slack = 1 - variances(rotated, None)[:, None]
        squares /= xp.where(slack > epsilon(slack) ** 0.6, slack, 1) ** self.power
        middles = [(rotated.T * column) @ rotated for column in squares.T]
        return (block.weights > 0).sum(), xp.stack(middles)
