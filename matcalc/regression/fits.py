"""What every fit has: coefficients, an intercept and predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, float_dtype, is_jax, is_traced
from matcalc.errors import InputError, RankWarning
from matcalc.optimize.control import known_true, namespace
from matcalc.optimize.result import warn
from matcalc.regression.inputs import Data, read_design, read_targets
from matcalc.regression.report import Summary, Table
from matcalc.regression.tables import Names, describe_columns, map_rows, read_table, require_finite

Class = TypeVar("Class", bound=type)

STATIC = {"static": True}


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
    or class. `names` are the columns of the data frame that was fitted, if it was one.
    """

    coef: Any
    intercept: Any
    converged: Any
    has_intercept: bool = field(metadata=STATIC)
    names: Names = field(default=None, metadata=STATIC)

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            shown = f"coef={self.coef}, intercept={self.intercept}, converged={self.converged}"
        return f"{type(self).__name__}({shown})"

    @abstractmethod
    def summary(self) -> Summary:
        """The coefficients and the fit's figures, as text or in a notebook as a table."""

    def _repr_html_(self) -> str | None:
        concrete = not is_traced(self.coef) and not np.ndim(self.converged)
        return self.summary()._repr_html_() if concrete else None

    def sensitivity(self, perturbation: Any = 1.0) -> Any:
        """The bound |coef| |ε| on |f(a + ε) − f(a)|, given the vector ε or its length.

        Here f is the linear prediction. A penalty shrinks |coef|, and so tightens the bound.
        """
        size = as_real(perturbation, "perturbation")
        if size.shape not in ((), self.coef.shape[-1:]):
            raise InputError(
                f"perturbation has shape {size.shape}, and must be a length or a vector of "
                f"{self.coef.shape[-1]} entries."
            )
        xp = namespace(self.coef, size)
        return xp.linalg.norm(self.coef, axis=-1) * xp.linalg.norm(size.ravel())

    def _design(self, X: Any) -> Any:
        """X with the fit's columns, matched by name if both have names."""
        design, names = read_design(X, self.names)
        if design.shape[1] != (features := self.coef.shape[-1]):
            raise InputError(f"X has {design.shape[1]} columns, but the fit has {features}.")
        require_finite(design, "X", names)
        return jnp.asarray(np.asarray(design)) if is_jax(self.coef) > is_jax(design) else design

    def _per_row(self, function: Callable[[Any], Any], X: Any) -> Any:
        """`function` of the rows of X. With several features, a vector is one row."""
        table, names = read_table(X, "X", self.names) if not hasattr(X, "columns") else (X, ())
        if names is None and table.ndim == 1 and len(table) == self.coef.shape[-1] > 1:
            return map_rows(function, self._design(table[None]))[0]
        return map_rows(function, self._design(table))

    def _linear(self, X: Any) -> Any:
        dtype = float_dtype(X, self.coef)
        xp = namespace(X)
        return X.astype(dtype, copy=False) @ xp.asarray(self.coef.T, dtype) + xp.asarray(
            self.intercept, dtype
        )

    @property
    def _captions(self) -> list[str]:
        return [""] if self.coef.ndim == 1 else [f"target {i}" for i in range(len(self.coef))]

    def _tables(self, columns: Callable[[int], dict]) -> list[Table]:
        """A table for each target or class, with the intercept first if there is one."""
        if is_traced(self.coef) or np.ndim(self.converged):
            raise InputError("summary() needs one concrete fit, outside jit, grad and vmap.")
        labels = self.names or [f"x{index}" for index in range(self.coef.shape[-1])]
        labels = ["intercept"] * self.has_intercept + [str(label) for label in labels]
        return [
            Table(caption, labels, columns(index)) for index, caption in enumerate(self._captions)
        ]

    def _plain_summary(self, title: str, facts: dict[str, Any]) -> Summary:
        def columns(index: int) -> dict[str, Any]:
            return {"coef": self._joined(self.intercept, self.coef)[index]}

        return Summary(title, facts, self._tables(columns))

    def _joined(self, intercept: Any, slopes: Any) -> np.ndarray:
        """A row for each target or class, with the intercept's entry first if there is one."""
        slopes = np.atleast_2d(slopes)
        return np.column_stack([np.ravel(intercept), slopes]) if self.has_intercept else slopes

    def _delivered(self, data: Data) -> Self:
        """This fit with the data's names and dtype, and host scalars that are not arrays."""
        members: dict[str, Any] = vars(self) | {"names": data.names}
        if data.on_host:
            for name, value in members.items():
                if name.startswith("_") or not isinstance(value, np.ndarray | np.generic):
                    continue
                if value.dtype.kind == "f":
                    members[name] = np.asarray(value, data.dtype)[()]
                elif not value.ndim:
                    members[name] = value.item()
        elif failed(self):
            data.explain_failure()
        return type(self)(**members)


def failed(fit: Fit) -> bool:
    """Whether the fit is known not to have converged."""
    return known_true(namespace(fit.converged).logical_not(fit.converged))


def unless_failed(converged: Any, parameters: Any) -> Any:
    """The parameters, or on a device, where nothing can raise, NaN if they are not an answer."""
    return jnp.where(converged, parameters, np.nan) if is_traced(converged) else parameters


@fit_class
class RegressionFit(Fit):
    """A fit that predicts numbers."""

    def predict(self, X: Any) -> Any:
        """The predicted target for each row, or a column of them for each target."""
        return self._per_row(self._linear, X)

    def residuals(self, X: Any, y: Any) -> Any:
        """y minus the predictions."""
        predicted = map_rows(self._linear, self._design(X))
        return self._targets(y, len(predicted)).reshape(predicted.shape) - predicted

    def _targets(self, y: Any, count: int) -> Any:
        targets, fitted = read_targets(y, count), len(self._captions)
        if targets.shape[1] != fitted:
            raise InputError(f"y has {targets.shape[1]} targets, but the fit has {fitted}.")
        return targets


@fit_class
class PathFit(Fit):
    """Fits along a vector of penalties, `alphas`. `coefs` and `intercepts` have a row for each."""

    alphas: Any
    coefs: Any
    intercepts: Any

    def predict_path(self, X: Any) -> Any:
        """The predictions for each row of X, with a column for each penalty."""

        def linear(X: Any) -> Any:
            return namespace(X).tensordot(X, self.coefs, (1, -1)) + self.intercepts

        return self._per_row(linear, X)

    @staticmethod
    def _members(parameters: Any, leading: int, chosen: Any) -> dict[str, Any]:
        """The coefficients, from parameters indexed by parameter, penalty and target."""
        xp = namespace(parameters)
        parameters = xp.moveaxis(
            parameters[..., 0] if parameters.shape[2] == 1 else parameters, 0, -1
        )
        coefs = parameters[..., leading:]
        intercepts = parameters[..., 0] if leading else xp.zeros_like(parameters[..., 0])
        return {
            "coefs": coefs,
            "intercepts": intercepts,
            "coef": coefs[chosen],
            "intercept": intercepts[chosen],
            "has_intercept": bool(leading),
        }


def split_parameters(parameters: Any, leading: int) -> tuple[Any, Any]:
    """The intercepts and the coefficients, from a column of parameters per target or class."""
    xp = namespace(parameters)
    intercept = parameters[0] if leading else xp.zeros_like(parameters[0])
    return one_or_many(intercept), one_or_many(parameters[leading:].T)


def one_or_many(per_target: Any) -> Any:
    """Drop the leading axis if there is one target."""
    return per_target[0] if len(per_target) == 1 else per_target


def warn_of_dependence(rank: Any, dependent: Any, leading: int, names: Names) -> None:
    """Name the dependent columns, unless they are traced."""
    parameters = leading + len(dependent)
    if known_true(rank < parameters):
        columns = describe_columns(np.flatnonzero(jax.device_get(dependent)), names)
        counting = ", counting the intercept" if leading else ""
        warn(
            f"X has rank {jax.device_get(rank)} for {parameters} parameters{counting}: there is "
            f"a linear dependency in {columns}. Of the equally good coefficients, these have the "
            "minimum norm. Drop a dependent column, "
            "rescale one that holds huge values, or penalise more.",
            RankWarning,
        )
