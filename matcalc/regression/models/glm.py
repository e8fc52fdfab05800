"""Any loss of a linear score is a model: named families, and losses that the user types."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import numpy as np

from matcalc.arrays import Array, ArrayLike, namespace
from matcalc.errors import InputError, NoMinimumError
from matcalc.optimize.control import known_false, known_true
from matcalc.optimize.options import read_count, read_flag
from matcalc.regression.data.gate import Data, read_data, read_design, relative, require_variation
from matcalc.regression.data.parameters import read_parameter, read_penalty
from matcalc.regression.data.tables import describe_columns
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.models.families import Family, family_of
from matcalc.regression.numerics import huge_rows
from matcalc.regression.numerics.likelihood import Likelihood
from matcalc.regression.numerics.losses import Constants, CrossEntropy, Loss, weighted
from matcalc.regression.numerics.sandwich import Sandwich
from matcalc.regression.numerics.smooth import Solution, Status
from matcalc.regression.results.fit import (
    STATIC,
    SWAMPED,
    Fit,
    coefficients,
    finalised,
    fit_class,
    warn_of_dependence,
)
from matcalc.regression.results.inference import (
    Geometry,
    SmoothFit,
    require_frequencies,
    spare_weight,
)
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name

Fitted = TypeVar("Fitted", bound=SmoothFit)

_CHIEF_SHARE = 0.1  # Of the largest entry of a direction, for a column to be named.


@fit_class
class GLMFit(SmoothFit):
    """A fit of a named family or a typed loss, which `family` holds with its `constants`.

    `loss` is Σ w loss, without the penalty. A named family has a `deviance`, and a `dispersion`
    that scales its covariance: Pearson's estimate for gamma, and otherwise 1. For a typed loss
    both are None, and the errors are the sandwich's.
    """

    loss: Array
    deviance: Array | None
    dispersion: Array | None
    iterations: Array
    constants: Constants
    family: str = field(metadata=STATIC)
    has_offset: bool = field(metadata=STATIC)

    @property
    def _family(self) -> Family:
        return family_of(self.family, tuple(sorted(self.constants)))

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Array:
        """The mean of y for each row, or for a typed loss its eta.

        A fit with an offset needs one here. For a rate per unit of exposure, pass zero.
        """
        is_row = read_design(X, self._schema)[2]
        data = self._read(X, None, offset=offset, read_y=False, may_be_empty=True)
        predicted = self._each(lambda fit: fit._like_y(fit._predicted(data)))
        return predicted.take(0, axis=self._batch_axes) if is_row else predicted

    def residuals(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None) -> Array:
        """y minus the predictions, in the shape of y."""
        data = _with_response(self._read(X, y, offset=offset))
        return self._each(
            lambda fit: (data.block.response - fit._predicted(data)).reshape(np.shape(y))
        )

    def _predicted(self, data: Data) -> Array:
        eta, offset = self._over(Fit._linear, data.block.X), data.block.offset
        if self.has_offset and offset is None:
            raise InputError("This fit has an offset. Pass offset= for these rows, or offset=0.")
        eta = eta if offset is None else eta + offset.astype(eta.dtype)
        return eta if self._family.mean is None else self._family.mean(eta)

    def _sandwich(self) -> tuple[Sandwich, Constants]:
        return Sandwich(self._family.loss, frequencies=self._family.frequencies), self.constants

    def _read_fitted(self, X: ArrayLike, y: ArrayLike, **others: Any) -> Data:
        return _with_response(self._read(X, y, **others))

    def _facts(self) -> tuple[str, dict[str, object]]:
        figures: dict[str, object] = {"loss": self.loss, **self.constants, "standard errors": "HC0"}
        if self.deviance is not None:
            figures = {"deviance": self.deviance, "dispersion": self.dispersion}
        return self._family.title, {"rows": self.rows, **figures, "iterations": self.iterations}


def glm(
    X: ArrayLike,
    y: ArrayLike,
    family: str | Formula,
    alpha: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    *,
    max_iter: int = 500,
    **constants: ArrayLike,
) -> GLMFit:
    """Minimise Σ w loss(eta, y) + alpha |b|²/2, for eta = X b + intercept + offset.

    `family` is "poisson" or "gamma", with log links; "binomial", for proportions; or the loss of
    one row as a formula of the scalars `eta`, `y` and any `constants`. The engine derives its
    slope and curvature, and Newton's method runs them.

    A y outside the family's domain is an error, as is a loss with no minimum (`NoMinimumError`).
    Under `jit` or `vmap` the fit then has `converged` false and NaN coefficients. Gamma's
    dispersion counts weights as frequencies, so they must sum to more than the rank.

    Examples:
        >>> fit = glm([0.0, 0.0, 1.0, 1.0], [1, 3, 5, 7], "exp(eta) - y*eta")
        >>> fit.predict([0.0, 1.0]).round(6)
        array([0.693147, 1.791759])
    """
    if not isinstance(family, str | Formula):
        raise InputError(f"family must be a name or a formula, not a {type(family).__name__}.")
    values = {
        canonical_name(k): read_parameter(v, k, 0, "one number") for k, v in constants.items()
    }
    penalty, text = read_penalty(alpha), str(family)
    chosen = family_of(text, tuple(sorted(values)))
    data = _with_response(read_data(X, y, weights, penalty, *values.values(), offset=offset))
    if chosen.allows is not None:
        response = data.block.response
        data = data.requiring(
            chosen.allows(response),
            lambda row: f"y is {response[row]} at row {row}, and for {text} must {chosen.domain}.",
        )
    leading, steps = int(read_flag(intercept, "intercept")), read_count(max_iter, "max_iter")
    solver = _GLM(Likelihood(chosen.loss, leading, steps, robust=chosen.mean is None), chosen, text)
    fit, status = data.centred(intercept).fit(solver, penalty, values)
    if known_false(namespace(fit.loss).isfinite(fit.loss)):
        data.require_finite()
        _require_domain(data, chosen, values)
    if (columns := receding_columns(status, data)) is not None:
        raise NoMinimumError(
            f"The loss has no minimum: it never rises along a direction that is chiefly {columns}, "
            "so coefficients would be infinite. A group whose y is always zero does this. Add a "
            "penalty, such as alpha=1.0, or drop such a column or its rows."
        )
    if chosen.dispersed:
        require_frequencies(fit._fitted.weight, fit.rows, fit.rank)
    return finalised_newton_fit(fit, status, data, steps)


def _with_response(data: Data) -> Data:
    """The data with their one target as the loss's y, which is not scaled."""
    targets = data.block.targets
    if targets.shape[1] != 1:
        raise InputError(f"y has {targets.shape[1]} columns, and glm fits one. Use jax.vmap.")
    response = targets[:, 0]
    if not data.on_host:  # Unlike X they cannot be centred, which would change the loss.
        for name, values in (("y", response), ("offset", data.block.offset)):
            if values is not None:
                require_variation(values, name, None, data.dtype, data.present)
        response = relative(response, None, data.dtype)
    return data.holding(targets=np.empty((len(targets), 0), bool), response=response * 1.0)


def _require_domain(data: Data, family: Family, constants: Constants) -> None:
    """Refuse a y whose loss is not finite at any of eta = y, 0, 1 and −1."""
    y = np.asarray(data.block.response, float)[:, None]
    with np.errstate(all="ignore"):
        values = family.loss.values(np.hstack([y, 0 * y, 0 * y + 1, 0 * y - 1]), y, constants)
    data.requiring(
        np.asarray(np.isfinite(values).any(axis=1)),
        lambda row: f"y is {y[row, 0]} at row {row}, where the loss is not finite.",
    )


def receding_columns(status: Status, data: Data) -> str | None:
    """Name the chief columns of a direction along which the loss never rises, if one was found."""
    if not known_true(status.receding.any()):
        return None
    shares = jax.device_get(status.receding)
    chief = np.flatnonzero((shares > _CHIEF_SHARE * shares.max())[-data.schema.features :])
    return describe_columns(chief, data.schema.names) if len(chief) else "the intercept"


def finalised_newton_fit(fit: Fitted, status: Status, data: Data, max_iter: int) -> Fitted:
    """A fit by Newton's method as its caller gets it, after any warnings."""
    advice = _diagnosis(fit, status, data, max_iter) if known_false(fit.converged) else ""
    fit = finalised(fit, data, status.unsolved, advice)
    if known_true(fit.alpha == 0):
        warn_of_dependence(fit, status.rank, status.dependent)
    return fit


def _diagnosis(fit: SmoothFit, status: Status, data: Data, max_iter: int) -> str:
    """Why Newton's method has failed, and what to do about it."""
    if known_true(status.iterations >= max_iter):
        return f"Newton's method needs more than {max_iter} steps. Raise max_iter or alpha."
    loss = fit._fitted.loss
    if known_true((status.iterations == 0) & ~namespace(loss).isfinite(loss).all()):
        return (
            "The loss is not finite at the start, where all rows have one score. Scale the data "
            "down, or use a form that cannot overflow, as logaddexp(r, -r) is of log(2*cosh(r))."
        )
    if known_true(data.run(huge_rows.occur)):
        return SWAMPED
    if not isinstance(fit, GLMFit) or fit.deviance is not None:
        return "The loss is too flat near its minimum for this precision. Raise alpha."
    return "The loss may have a kink at its minimum, or be flat there. Smooth it, or raise alpha."


def newton_members(
    solution: Solution,
    loss: Loss,
    alpha: Array | None,
    origin: Array | None,
    dispersion: Array | float = 1.0,
) -> dict[str, Any]:
    """The members that `GLMFit` and `LogisticFit` share."""
    scaling, theta, parameters, inverse, meat, totals, status = solution
    xp, weight = namespace(theta), totals.weight * scaling.weight_unit
    if isinstance(loss, CrossEntropy):
        parameters = parameters @ loss.contrasts.astype(theta.dtype)
    variance = dispersion / scaling.weight_unit if meat is None else xp.ones_like(weight)
    geometry = Geometry(scaling, theta, inverse, meat, xp.sqrt(variance)[None], weight, totals.loss)
    return {
        **coefficients(parameters, scaling.leading, status.converged, origin),
        "rank": status.rank,
        "rows": totals.rows,
        "alpha": xp.zeros((), theta.dtype) if alpha is None else alpha,
        "iterations": status.iterations,
        "_geometry": geometry,
    }


@dataclass(frozen=True)
class _GLM:
    """The solver, from rows to a fit."""

    model: Likelihood
    family: Family
    text: str

    def __call__(
        self, rows: Rows, alpha: Array | None, constants: Constants
    ) -> tuple[GLMFit, Status]:
        solution = self.model.solve(rows, alpha, constants)
        scaling, theta, *_, totals, status = solution
        xp, loss = namespace(theta), totals.loss[0] * scaling.weight_unit
        deviance = dispersion = None
        if self.family.saturated_loss is not None:
            deviance = 2 * (loss - rows.without_design().fold(self._saturated_loss))
            parameters = status.rank.astype(theta.dtype) - solution.shrinkage(alpha)
            spare = spare_weight(totals.weight * scaling.weight_unit, parameters)
            pearson = totals.slope_squares / (spare / scaling.weight_unit)
            dispersion = pearson if self.family.dispersed else xp.ones_like(loss)
        scale = 1.0 if dispersion is None else dispersion
        fit = GLMFit(
            **newton_members(solution, self.model.loss, alpha, rows.origin, scale),
            loss=loss,
            deviance=deviance,
            dispersion=dispersion,
            constants=constants,
            family=self.text,
            has_offset=rows.data.offset is not None,
        )
        return fit, status

    def _saturated_loss(self, block: Block) -> Array:
        assert self.family.saturated_loss is not None
        return weighted(block.weights, self.family.saturated_loss(block.response)[:, None]).sum()
