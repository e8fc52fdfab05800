"""What every smooth fit reports: covariances, standard errors, tests and intervals."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from matcalc.arrays import Array, ArrayLike, epsilon, is_traced, namespace
from matcalc.errors import InputError
from matcalc.optimize.control import known_false, known_true
from matcalc.optimize.dense import peak, safe_root
from matcalc.optimize.options import read_choice, read_fraction
from matcalc.regression.data.gate import Data
from matcalc.regression.data.labels import with_groups
from matcalc.regression.numerics.losses import Constants, CrossEntropy, Loss
from matcalc.regression.numerics.sandwich import Sandwich, Scatter
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.results.distributions import p_values, quantile
from matcalc.regression.results.fit import Fit, fit_class, split_parameters
from matcalc.regression.results.summary import Summary

_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # Residuals² are divided by (1 − leverage)^this.
_ETA_ROUNDINGS = 64  # The error in a row's score and loss, in eps, and in the fit's own sum.
_SAME_SUM = 0.5  # A power of eps. Sums of the same terms in any order share half their digits.


class Geometry(NamedTuple):
    """A fit in scaled units. Its covariance is deviation² S meat S'; a meat of None is I.

    Pickles hold its field names.
    """

    scaling: Scaling
    theta: Array
    inverse_factor: Array  # S
    meat: Any
    deviation: Array  # For each target.
    weight: Array  # Σ w. Robust errors compare it and `loss` with those of the rows passed.
    loss: Array  # Σ w loss, in scaled units.

    def factor(self, loss: Loss, origin: Array | None) -> Array:
        """S for the columns of X as they came, indexed by class, parameter and coordinate."""
        scaling, size = self.scaling, self.scaling.parameters
        flat = scaling.unscaled(self.inverse_factor.reshape(size, -1))
        if origin is not None:
            level = flat[:1] - origin[: scaling.features] @ flat[1:]
            flat = namespace(level).concatenate([level, flat[1:]])
        by_score = flat.reshape(size, loss.width, -1)
        if isinstance(loss, CrossEntropy):
            by_score = loss.contrasts.T.astype(flat.dtype) @ by_score
        return by_score.swapaxes(0, 1)

    @property
    def y_unit(self) -> Array | float:
        """The unit of each target, as a column. Only least squares scales y."""
        return self.scaling.y_unit[:, None] if len(self.scaling.y_unit) else 1.0

    def spreads(self, loss: Loss, origin: Array | None, meat: Array | None) -> Array:
        """The roots of the diagonal of S meat S', by target or class. No square overflows."""
        factor = self.factor(loss, origin)
        largest = peak(factor, axis=-1)
        largest += largest == 0
        return safe_root(variances(factor / largest[..., None], meat)) * (largest * self.y_unit)


def variances(rows: Array, meat: Array | None) -> Array:
    """The diagonal of rows @ meat @ rows.T, where None stands for the identity."""
    left = rows if meat is None else rows @ meat
    return abs(namespace(left).einsum("...i,...i", left, rows))


def spare_weight(weight: Array, parameters: Array) -> Array:
    """The degrees of freedom that a total of frequencies leaves, or NaN if it leaves none."""
    spare = weight - parameters
    return namespace(spare).where(spare > epsilon(spare) ** _SAME_SUM * weight, spare, np.nan)


def require_frequencies(weight: Array, rows: Array, parameters: Array) -> None:
    """Refuse weights, such as shares of 1, that make enough rows count as too few."""
    spare = spare_weight(weight, parameters)
    xp = namespace(spare)
    if known_true(xp.isnan(spare) & xp.isfinite(weight) & (rows > parameters)):
        raise InputError(
            f"The weights sum to {float(weight):g}. They count as frequencies, which leaves no "
            f"degrees of freedom beside {int(parameters)} parameters. Scale them to sum to the "
            "number of observations, as weights / weights.mean() does, and fit again."
        )


@fit_class
class SmoothFit(Fit):
    """A fit of a smooth loss. `rank` counts the intercept, and `rows` those of positive weight."""

    rank: Array
    rows: Array
    alpha: Array
    _geometry: Geometry | None
    _errors: tuple[Array, Array] | None = None  # What release 0.1.0 kept instead of a geometry.

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> Self:
        if (stored := state["members"]["geometry"]) is not None:
            geometry = Geometry(**stored | {"scaling": Scaling.restored(stored["scaling"])})
            state = state | {"members": state["members"] | {"geometry": geometry}}
        return super()._restored(state)

    @abstractmethod
    def _sandwich(self) -> tuple[Sandwich, Constants]:
        """The loss and its constants, and how the fit counts weights."""

    @abstractmethod
    def _read_fitted(self, X: ArrayLike, y: ArrayLike, **others: Any) -> Data:
        """The rows as the fit read them."""

    @property
    def _dof(self) -> Array | None:
        """Of Student's distribution for each coefficient, or None for the normal one."""
        return None

    @property
    def _fitted(self) -> Geometry:
        if self._geometry is None:
            raise InputError(
                "This fit was pickled by matcalc 0.1.0, which kept its standard errors but not "
                "their covariance. Fit it again."
            )
        return self._geometry

    @property
    def stderr(self) -> Array:
        """The standard error of each coefficient."""
        return self._each(SmoothFit._standard_errors)[0]

    @property
    def intercept_stderr(self) -> Array:
        """The standard error of the intercept, or zero if there is none."""
        return self._each(SmoothFit._standard_errors)[1]

    def _standard_errors(self) -> tuple[Array, Array]:
        if self._errors is not None:
            return self._errors
        geometry = self._fitted
        spreads = geometry.spreads(self._sandwich()[0].loss, self._origin, geometry.meat)
        return self._like_coef(spreads * geometry.deviation[:, None])

    def _like_coef(self, errors: Array) -> tuple[Array, Array]:
        """Split errors, with a row per target or class, into those of `coef` and `intercept`."""
        intercept, slopes = split_parameters(self._rounded(errors.T), self.has_intercept)
        return slopes, intercept[()]

    @property
    def covariance(self) -> Array:
        """The covariance that `stderr` comes from, with any intercept first.

        Several targets have a matrix each. Several classes share one, class after class.
        """

        def of_one(fit: SmoothFit) -> Array:
            geometry = fit._fitted
            factor = geometry.factor(fit._sandwich()[0].loss, fit._origin)
            scaled = factor * (geometry.deviation[:, None] * geometry.y_unit)[..., None]
            scaled = scaled if len(geometry.deviation) > 1 else scaled.reshape(-1, factor.shape[-1])
            left = scaled if geometry.meat is None else scaled @ geometry.meat
            return fit._rounded(left @ scaled.mT)

        return self._each(of_one)

    @property
    def p_values(self) -> Array:
        """The two-sided p-value of each coefficient, by Wald's test."""
        with np.errstate(all="ignore"):
            return p_values(self.coef / self.stderr, self._dof)

    def confidence_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and the upper ends of each coefficient's interval."""
        width = quantile(read_fraction(level, "level", ends=False), self._dof)
        margin = (self.stderr * width).astype(self.coef.dtype)
        return self.coef - margin, self.coef + margin

    def robust_stderr(
        self,
        X: ArrayLike,
        y: ArrayLike,
        kind: str | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> tuple[Array, Array]:
        """The sandwich errors of `coef` and of `intercept`, from the rows that were fitted.

        `kind` is "HC0" to "HC3". With `groups`, a label for each row, the errors are clustered.
        It defaults to "HC1" with groups, and otherwise to "HC3" for least squares and "HC0" for
        other fits. Other rows, weights or offsets than were fitted are refused.
        """
        kind = self._read_kind(kind, groups)
        data = self._read_fitted(X, y, weights=weights, offset=offset, groups=groups)
        data, clusters = (data, 0) if groups is None else with_groups(data, groups)
        return self._each(
            lambda fit: fit._robust(replace(data, origin=fit._origin), kind, clusters)
        )

    def _read_kind(self, kind: str | None, groups: object) -> str:
        default = "HC1" if groups is not None else "HC0" if self._dof is None else "HC3"
        kind = read_choice(default if kind is None else kind, "kind", *_POWERS)
        if _POWERS[kind] and (groups is not None or self._sandwich()[0].loss.width > 1):
            raise InputError(
                f"{kind} needs one leverage for each row, which neither clusters nor more than two "
                'classes give. Use kind="HC1" or "HC0".'
            )
        return kind

    def _robust(self, data: Data, kind: str, clusters: int) -> tuple[Array, Array]:
        geometry, (sandwich, constants) = self._fitted, self._sandwich()
        parameters = self.rank * sandwich.loss.width
        if sandwich.frequencies:
            require_frequencies(geometry.weight, self.rows, parameters)
        refit = None if clusters or is_traced(self.coef, *data.block) else self._refit()
        sandwich = replace(sandwich, power=_POWERS[kind], clusters=clusters, refits=bool(refit))
        found = data.run(
            sandwich, geometry.scaling, geometry.theta, geometry.inverse_factor, constants
        )
        same = self._require_fitted(found, epsilon(self.coef))
        if clusters and known_false(found.clusters > 1):
            raise InputError("groups has only one cluster, and needs at least two.")
        xp = namespace(found.meat)
        errors = geometry.spreads(sandwich.loss, self._origin, found.meat)
        if refit is not None and found.doubtful:
            errors = xp.hypot(errors, refit(data, _POWERS[kind]))
        if kind == "HC1":
            errors = errors * self._hc1_factor(sandwich, found.clusters, parameters) ** 0.5
        return self._like_coef(xp.where(same, errors, np.nan))

    def _hc1_factor(self, sandwich: Sandwich, clusters: Array, parameters: Array) -> Array:
        """The small-sample correction of the variances, as Stata and statsmodels make it."""
        count = self._fitted.weight if sandwich.frequencies else self.rows * 1.0
        count = namespace(count).asarray(count)
        free = spare_weight(count, parameters) if self._dof is None else self._dof.max()
        if known_false(free > 0):
            raise InputError(
                f"HC1 divides by the degrees of freedom, and {self.rows} rows leave none "
                f'beside {parameters} parameters. Use kind="HC0".'
            )
        return (clusters / (clusters - 1) * (count - 1) if sandwich.clusters else count) / free

    def _refit(self) -> Callable[[Data, int], Array] | None:
        """A function that gives high-leverage rows' part of the errors, if this model can refit."""
        return None

    def _require_fitted(self, found: Scatter, eps: float) -> Array:
        """Whether these are the rows that were fitted. If they are known not to be, refuse them."""
        geometry, eps = self._fitted, max(eps, epsilon(found.loss))
        allowed = eps**_SAME_SUM * abs(geometry.loss) + _ETA_ROUNDINGS * eps * found.rounding
        weight = found.weight * geometry.scaling.weight_unit
        same_weight = abs(weight - geometry.weight) <= eps**_SAME_SUM * geometry.weight
        checks = {
            "another number of rows of positive weight": found.rows == self.rows,
            "another total weight": same_weight,
            "another loss": (abs(found.loss - geometry.loss) <= allowed).all(),
        }
        for difference, holds in checks.items():
            if known_false(holds):
                raise InputError(
                    f"These data have {difference} than the fit had. Robust errors need the same "
                    "rows, and the same weights= and offset= if it had any."
                )
        return namespace(found.loss).stack(list(checks.values())).all()

    @abstractmethod
    def _facts(self) -> tuple[str, dict[str, object]]:
        """The title of the summary, and its figures."""

    def summary(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        robust: str | None = None,
        level: float = 0.95,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Summary:
        """The coefficients with their standard errors, tests and confidence intervals.

        For `robust` errors, "HC0" to "HC3", pass the rows that were fitted, with any `weights`,
        `offset` and `groups` as for `robust_stderr`. Their tests use the normal distribution.
        """
        level = read_fraction(level, "level", ends=False)
        sandwich = robust is not None or groups is not None
        if sandwich and (X is None or y is None):
            raise InputError(
                'A fit holds no rows, so robust errors take summary(X, y, robust="HC3").'
            )
        if not sandwich and any(part is not None for part in (X, y, weights, offset)):
            raise InputError(
                'Rows, weights and offsets serve only robust errors. Add robust="HC3" or groups=, '
                "or call summary() without them."
            )

        def columns() -> dict[str, Array]:
            slopes, intercept, dof = self.stderr, self.intercept_stderr, self._dof
            if X is not None and y is not None:
                slopes, intercept = self.robust_stderr(
                    X, y, robust, weights=weights, offset=offset, groups=groups
                )
                dof = None
            estimates = self._joined(self.intercept, self.coef)
            errors = self._joined(intercept, slopes)
            with np.errstate(all="ignore"):
                ratios = estimates / errors
            margin, tail = quantile(level, dof) * errors, 50 * (1 - level)
            return {
                "coef": estimates,
                "std err": errors,
                "z" if dof is None else "t": ratios,
                "p": p_values(ratios, dof),
                f"{tail:g}%": estimates - margin,
                f"{100 - tail:g}%": estimates + margin,
            }

        tables, (title, facts) = self._tables(columns), self._facts()
        if sandwich:
            kind = self._read_kind(robust, groups)
            facts["standard errors"] = kind + ", clustered" * (groups is not None)
        penalty = f", alpha = {self.alpha:g}" if self.alpha else ""
        return Summary(title + penalty, facts | {"converged": self.converged}, tables)
