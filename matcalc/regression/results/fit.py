"""What every fit has: coefficients, an intercept and predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    as_real,
    float_dtype,
    full_precision,
    is_jax,
    is_traced,
    namespace,
    to_device,
)
from matcalc.errors import InputError, RankWarning, warn
from matcalc.optimize.control import Flag, known_false, known_true
from matcalc.regression.data.gate import Data, Schema, read_data, read_design, relative
from matcalc.regression.data.tables import (
    Names,
    by_label,
    describe_columns,
    map_rows,
    require_finite,
)
from matcalc.regression.results.storage import reduced
from matcalc.regression.results.summary import Summary, Table

Class = TypeVar("Class", bound=type)
Answer = TypeVar("Answer")

_NUMPY = (np.ndarray, np.generic)
STATIC = {"static": True}
OVERFLOW = "The data overflow their floating-point type."
SWAMPED = (
    "A few rows are so much larger than the others, as fill values are, that this precision "
    "rounds the others away. Drop those rows, or give them weight zero."
)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def fit_class(cls: Class) -> Class:
    """Make a class a frozen dataclass and a pytree."""
    dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
    jax.tree_util.register_dataclass(cls)
    return cls


@fit_class
class Fit(ABC):
    """A fitted linear model: a small pytree that holds no rows.

    `coef` is a vector for one target or two classes, and otherwise has a row for each target
    or class. `names` are the columns of the data frame that was fitted, if it was one. In a batch
    from `vmap`, every member and every result has the batch's axes first.
    """

    coef: Array
    intercept: Array
    converged: Flag
    has_intercept: bool = field(metadata=STATIC)
    names: Names = field(default=None, metadata=STATIC)
    _target_names: Names = field(default=None, metadata=STATIC)
    _column: bool = field(default=False, metadata=STATIC)
    # Host data that ran in float32 had `_origin` subtracted first. `_level` is the score there.
    _origin: Array | None = None
    _level: Array | None = None

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            shown = f"coef={self.coef}, intercept={self.intercept}, converged={self.converged}"
        return f"{type(self).__name__}({shown})"

    def __reduce__(self) -> tuple:
        members = {name.lstrip("_"): value for name, value in vars(self).items()}
        return reduced(self, {"members": members, "on_device": is_jax(self.coef)})

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> Self:
        stored, known = state["members"], cls.__dataclass_fields__
        fit = cls(**{k if k in known else f"_{k}": value for k, value in stored.items()})
        return to_device(fit, None) if state["on_device"] else fit

    @abstractmethod
    def summary(self) -> Summary:
        """The coefficients and the fit's figures, as text or in a notebook as a table."""

    def _repr_html_(self) -> str | None:
        concrete = not is_traced(self.coef) and not self._batch_axes
        return self.summary()._repr_html_() if concrete else None

    def sensitivity(self, perturbation: ArrayLike = 1.0) -> Array:
        """The bound |coef| |ε| on |f(a + ε) − f(a)|, given the vector ε or its length.

        Here f is the linear prediction. A penalty shrinks |coef|, and so tightens the bound.
        """
        size = as_real(by_label(perturbation, "perturbation", self.names), "perturbation")
        if size.shape not in ((), self.coef.shape[-1:]):
            raise InputError(
                f"perturbation has shape {size.shape}, and must be a length or a vector of "
                f"{self.coef.shape[-1]} entries."
            )
        length = namespace(size).linalg.norm(size.ravel() * 1.0)
        return namespace(self.coef).linalg.norm(self.coef, axis=-1) * length

    @property
    def _batch_axes(self) -> int:
        return getattr(self.converged, "ndim", 0)

    @property
    def _schema(self) -> Schema:
        *targets, features = self.coef.shape[self._batch_axes :]
        count = targets[0] if targets else 1
        return Schema(features, count, self.names, self._target_names, self._column)

    def _each(self, function: Callable[[Self], Answer]) -> Answer:
        """`function` of this fit, or of each fit in a batch."""
        if self._batch_axes:
            return jax.vmap(lambda fit: fit._each(function))(self)
        with full_precision() if is_jax(self.coef) else np.errstate(all="ignore"):
            return function(self)

    def _per_row(self, function: Callable[[Self, Array], Array], X: ArrayLike) -> Array:
        """`function` of the fit and the rows of X. With several features, a vector is one row."""
        design, names, is_row = read_design(X, self._schema)
        require_finite(design, "X", names)

        def of_one(fit: Self) -> Array:
            results = fit._over(function, design)
            return results[0] if is_row else results

        return self._each(of_one)

    def _over(self, function: Callable[[Self, Array], Array], design: Array) -> Array:
        """`function` of checked rows, which it gets relative to the origin."""
        if is_jax(self.coef) or self._origin is not None:
            origin = None if self._origin is None else self._origin[: design.shape[1]]
            design = jnp.asarray(relative(design, origin, float_dtype(design, self.coef)))
        return map_rows(lambda X: function(self, X), design)

    def _read(self, X: ArrayLike, y: ArrayLike | None, weights: Any = None, **others: Any) -> Data:
        """Rows that must have the columns of those that were fitted."""
        data = read_data(X, y, weights, self.coef, fitted=self._schema, **others)
        data.require_finite()
        return data

    def _linear(self, X: Array) -> Array:
        xp, dtype = namespace(X), float_dtype(X, self.coef)
        level = self.intercept if self._level is None else self._level
        coef = xp.asarray(self.coef.T, dtype)
        return X.astype(dtype, copy=False) @ coef + xp.asarray(level, dtype)

    def _rounded(self, result: Array) -> Array:
        """A result in the precision of the data, though the host computes in float64."""
        return result if is_jax(result) else result.astype(self.coef.dtype)

    def _like_y(self, predicted: Array) -> Array:
        """Predictions for rows, as a column if y was one."""
        return predicted[..., None] if self._column else predicted

    @property
    def _captions(self) -> list[str]:
        if self.coef.ndim == 1:
            return [""]
        return [f"target {name}" for name in self._target_names or range(len(self.coef))]

    def _tables(self, columns: Callable[[], dict[str, Array]]) -> list[Table]:
        """A table for each target or class, from `columns` that have a row for each."""
        if is_traced(self.coef) or self._batch_axes:
            raise InputError("summary() needs one concrete fit, outside jit, grad and vmap.")
        labels = self.names or [f"x{index}" for index in range(self.coef.shape[-1])]
        labels, values = ["intercept"] * self.has_intercept + list(map(str, labels)), columns()
        return [
            Table(caption, labels, {name: column[index] for name, column in values.items()})
            for index, caption in enumerate(self._captions)
        ]

    def _plain_summary(self, title: str, facts: dict[str, object]) -> Summary:
        tables = self._tables(lambda: {"coef": self._joined(self.intercept, self.coef)})
        return Summary(title, facts, tables)

    def _joined(self, intercept: Array, slopes: Array) -> np.ndarray:
        """A row for each target or class, with the intercept's entry first if there is one."""
        slopes = np.atleast_2d(slopes)
        return np.column_stack([np.ravel(intercept), slopes]) if self.has_intercept else slopes


def coefficients(
    parameters: Array, leading: int, converged: Flag, origin: Array | None
) -> dict[str, Any]:
    """The members that every fit has, from a column of parameters per target or class.

    Under a trace nothing can raise, so parameters that are not an answer become NaN.
    """
    xp, features = namespace(parameters), len(parameters) - leading
    converged = converged & xp.isfinite(parameters).all()
    if is_traced(converged):
        parameters = jnp.where(converged, parameters, np.nan)
    level, coef = split_parameters(parameters, leading)
    members = {"coef": coef, "converged": converged, "has_intercept": bool(leading)}
    if origin is None:
        return members | {"intercept": level}
    if len(origin) > features:
        level = level + (origin[features:] if parameters.shape[-1] > 1 else origin[-1])
    intercept = level - coef @ origin[:features]
    return members | {"intercept": intercept, "_origin": origin, "_level": level}


def split_parameters(parameters: Array, leading: int) -> tuple[Array, Array]:
    """The intercepts and the coefficients, from parameters along the first axis.

    The last axis is that of the targets or classes, and is dropped if there is one.
    """
    parameters = parameters[..., 0] if parameters.shape[-1] == 1 else parameters
    parameters = parameters.transpose(*range(1, parameters.ndim), 0)
    first = parameters[..., 0]
    return first if leading else namespace(first).zeros_like(first), parameters[..., leading:]


Fitted = TypeVar("Fitted", bound=Fit)


def finalised(fit: Fitted, data: Data, unsolved: Flag, advice: str = OVERFLOW) -> Fitted:
    """Give a new fit the data's names and dtype, in place. Warn with `advice` if it failed."""
    _, _, names, target_names, column = data.schema
    members = vars(fit)
    members.update(names=names, _target_names=target_names, _column=column)
    if data.on_host:
        with np.errstate(over="ignore"):
            members.update({k: _plain(v, data.dtype) for k, v in members.items() if k[0] != "_"})
        narrowed = data.dtype != FLOAT64 and fit.converged
        if narrowed and not np.isfinite(np.append(fit.coef, fit.intercept)).all():
            members["converged"], advice = False, OVERFLOW
    if known_false(fit.converged):
        data.require_finite()
        warn(f"The fit did not converge. {SWAMPED if known_true(unsolved) else advice}")
    return fit


def _plain(value: Any, dtype: np.dtype) -> Any:
    """Floats in the data's `dtype`, and a count or a flag as Python's."""
    if not isinstance(value, _NUMPY):
        return value
    if value.dtype.kind == "f":
        return np.asarray(value, dtype)[()]
    return value if value.ndim else value.item()


def warn_of_dependence(fit: Fit, rank: Array, dependent: Array) -> None:
    """Name the dependent columns of a fit that has converged, unless it is traced."""
    parameters = fit.has_intercept + len(dependent)
    if known_true(fit.converged) and known_true(rank < parameters):
        columns = describe_columns(np.flatnonzero(jax.device_get(dependent)), fit.names)
        counting = ", counting the intercept" if fit.has_intercept else ""
        warn(
            f"X has rank {jax.device_get(rank)} for {parameters} parameters{counting}: there is "
            f"a linear dependency in {columns}. Of the equally good coefficients, these have the "
            "minimum norm. Drop a dependent column, or add a penalty.",
            RankWarning,
        )


@fit_class
class RegressionFit(Fit):
    """A fit that predicts numbers."""

    def predict(self, X: ArrayLike) -> Array:
        """The predicted targets for each row, in the shape that y had."""
        return self._per_row(lambda fit, X: fit._like_y(fit._linear(X)), X)

    def residuals(self, X: ArrayLike, y: ArrayLike) -> Array:
        """y minus the predictions, in the shape of y."""
        data = self._read(X, y)
        design, targets = data.block[:2]
        targets = targets if data.on_host else relative(targets, None, data.dtype)
        shape = targets.shape if np.ndim(y) == 2 else np.shape(y)

        def of_one(fit: RegressionFit) -> Array:
            predicted = fit._over(Fit._linear, design).reshape(targets.shape)
            return (targets - predicted).reshape(shape)

        return self._each(of_one)


@fit_class
class PathFit(Fit):
    """Fits along a vector of penalties, `alphas`. `coefs` and `intercepts` have a row for each."""

    alphas: Array
    coefs: Array
    intercepts: Array
    _levels: Array | None = None

    def predict_path(self, X: ArrayLike) -> Array:
        """The predictions for each row of X, with a column for each penalty."""

        def linear(fit: PathFit, X: Array) -> Array:
            levels = fit.intercepts if fit._levels is None else fit._levels
            return namespace(X).tensordot(X, fit.coefs, (1, -1)) + levels

        return self._per_row(linear, X)


def path_members(whole: dict[str, Any], chosen: Array | int) -> dict[str, Any]:
    """A path's members, from its `coefficients`: `coefs` for all penalties, `coef` for one."""
    along = {name: whole[name] for name in ("coef", "intercept", "_level") if name in whole}
    return whole | {k: v[chosen] for k, v in along.items()} | {f"{k}s": v for k, v in along.items()}
