"""Least squares in one pass over data that arrive in chunks."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import FLOAT64, is_traced
from matcalc.errors import InputError
from matcalc.optimize.options import read_flag
from matcalc.regression.inputs import Data, active_penalty, read_data, read_penalty
from matcalc.regression.linear import deliver, linear_fit, solution_of
from matcalc.regression.linear_fit import LinearFit
from matcalc.regression.reduction import Triangle, factorise, merge, triangle_of
from matcalc.regression.refinement import unrefined
from matcalc.regression.rows import Block, Rows
from matcalc.regression.tables import Names

_DEVICE_ROUNDING = 32  # Of a factorisation on a device, in units of its precision.


@dataclass(frozen=True)
class _Factorise:
    leading: int

    def __call__(self, rows: Rows) -> tuple[Triangle, Any]:
        return triangle_of(rows, self.leading), rows.resolution


@dataclass(frozen=True)
class _Seen:
    """What the chunks so far have in common."""

    features: int
    targets: int
    names: Names
    dtype: np.dtype
    on_host: bool
    resolution: Any

    def joined(self, other: "_Seen") -> "_Seen":
        if (other.features, other.targets) != (self.features, self.targets):
            raise InputError(
                f"X has {other.features} columns and y has {other.targets}, but the earlier rows "
                f"had {self.features} and {self.targets}."
            )
        if self.names and other.names and self.names != other.names:
            raise InputError(f"The columns are {other.names}, but earlier they were {self.names}.")
        return replace(
            self,
            names=self.names or other.names,
            dtype=np.promote_types(self.dtype, other.dtype),
            on_host=self.on_host and other.on_host,
            resolution=np.maximum(self.resolution, other.resolution),
        )


class RunningLeastSquares:
    """Least squares or ridge regression of chunks of rows, in one pass and as accurately as QR.

    It keeps triangular factors, never rows, and can be pickled and merged across processes.

    >>> running = RunningLeastSquares()
    >>> running = running.update([[0.0], [1.0]], [1.0, 3.0]).update([[2.0]], [5.0])
    >>> running.fit().coef.round(9)
    array([2.])
    """

    def __init__(self, intercept: bool = True) -> None:
        self.intercept = read_flag(intercept, "intercept")
        self._seen: _Seen | None = None
        self._triangles: tuple[Triangle, ...] = ()

    @property
    def rows(self) -> int:
        """The number of rows of positive weight so far."""
        return sum(int(triangle.frame.count) for triangle in self._triangles)

    def __repr__(self) -> str:
        return f"RunningLeastSquares(intercept={self.intercept}, rows={self.rows})"

    def update(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Add a chunk of any size, and return this object. A rejected chunk changes nothing.

        The columns of a data frame are matched by name to those of the first.
        """
        if is_traced(X, y, weights):
            raise InputError("update() keeps state, so call it outside jit, grad and vmap.")
        names = self._seen.names if self._seen else None
        data = read_data(X, y, weights, wanted=names, may_be_empty=True)
        if not len(data.block.X):
            return self
        triangle, resolution = jax.device_get(data.run(_Factorise(int(self.intercept))))
        if not np.isfinite(triangle.factor).all():
            data.explain_failure()
            raise InputError("The chunk overflows its floating-point type. Scale it down.")
        if not data.on_host:
            rounding = _DEVICE_ROUNDING * np.finfo(data.dtype).eps
            resolution = np.maximum(resolution, rounding, dtype=float)
            triangle = jax.tree.map(_widened, triangle)
        shape = data.block.X.shape[1], data.block.y.shape[1]
        return self._absorb(
            _Seen(*shape, data.names, data.dtype, data.on_host, resolution), triangle
        )

    def merge(self, other: "RunningLeastSquares") -> Self:
        """Add the rows that `other` has seen, leaving it as it is, and return this object."""
        if not isinstance(other, RunningLeastSquares):
            raise InputError(f"merge() takes a RunningLeastSquares, not a {type(other).__name__}.")
        if other.intercept != self.intercept:
            raise InputError("One of the two has an intercept and the other has none.")
        return self if other._seen is None else self._absorb(other._seen, *other._triangles)

    def _absorb(self, seen: _Seen, *triangles: Triangle) -> Self:
        seen = self._seen.joined(seen) if self._seen else seen
        stack = list(self._triangles)
        for triangle in filter(lambda triangle: triangle.frame.count, triangles):
            # Only factors of like size merge, so rounding grows with the logarithm of the chunks.
            while stack and stack[-1].frame.count < 2 * triangle.frame.count:
                triangle = merge(stack.pop(), triangle)
            stack.append(triangle)
        self._seen, self._triangles = seen, tuple(stack)
        return self

    def fit(self, alpha: Any = 0.0) -> LinearFit:
        """The least-squares fit of the rows so far, or with `alpha` their ridge fit."""
        if self._seen is None or not self._triangles:
            raise InputError("There are no rows of positive weight yet. Call update(X, y) first.")
        seen, penalty = self._seen, active_penalty(np.float64(read_penalty(alpha)))
        with np.errstate(all="ignore"):
            reduction = factorise(reduce(merge, self._triangles[::-1]), penalty, seen.resolution)
            solution = solution_of(reduction, unrefined(reduction, reduction.theta))
            fit, dependent = linear_fit(solution, penalty)
            nothing = Block(None, None, None)
            fit = deliver(fit, dependent, Data(nothing, seen.names, seen.dtype, True, False))
        return fit if seen.on_host else jax.tree.map(jnp.asarray, fit)


def _widened(value: np.ndarray) -> np.ndarray:
    return value.astype(FLOAT64 if value.dtype.kind == "f" else np.int64)
