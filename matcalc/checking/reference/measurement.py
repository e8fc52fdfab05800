"""What a reference says of the derivative at one point: all entries, or weighted sums of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matcalc.checking.points.sampling import random_weights

DIFFERENCES = "finite differences"

_BAND = 1e4  # The ratio of the largest to the smallest of the terms that share a direction.
_MOST_BANDS = 4


def autodiff_text(*modes: str) -> str:
    return f"autodiff ({' and '.join(modes)})"


class Directions(NamedTuple):
    """Sparse vectors in compressed form: direction k is the span from `starts[k]` to the next."""

    indices: np.ndarray
    weights: np.ndarray
    starts: np.ndarray

    @classmethod
    def coordinates(cls, indices: np.ndarray) -> "Directions":
        return cls(indices, np.ones(len(indices)), np.arange(len(indices)))

    @classmethod
    def random(
        cls, groups: Sequence[np.ndarray], scales: np.ndarray, rng: np.random.Generator
    ) -> "Directions":
        """One direction for each group of entries. Random weights keep errors from cancelling."""
        groups = [group for group in groups if len(group)]
        indices = np.concatenate(groups)
        if len(indices) == len(groups):
            return cls.coordinates(indices)
        starts = np.cumsum([0, *map(len, groups[:-1])])
        return cls(indices, scales[indices] * random_weights(len(indices), rng), starts)

    @property
    def are_coordinates(self) -> bool:
        return len(self.starts) == len(self.indices)

    def dense(self, k: int, size: int) -> np.ndarray:
        """Direction k as a vector."""
        span = slice(self.starts[k], self.starts[k + 1] if k + 1 < len(self.starts) else None)
        direction = np.zeros(size)
        direction[self.indices[span]] = self.weights[span]
        return direction

    def project(self, matrix: np.ndarray, combine: np.ufunc) -> np.ndarray:
        terms = matrix[:, self.indices] * self.weights
        return combine.reduceat(terms if combine is np.add else abs(terms), self.starts, axis=1)


def bands(terms: np.ndarray) -> list[np.ndarray]:
    """Group entries by order of magnitude, so that large ones cannot hide errors in small ones."""
    terms = np.nan_to_num(terms, posinf=0.0)
    limits = terms.max() / _BAND ** np.arange(1, _MOST_BANDS)
    numbers = (terms[:, None] < limits).sum(axis=1)
    return [np.flatnonzero(numbers == k) for k in range(_MOST_BANDS)]


@dataclass(frozen=True, eq=False)
class Measurement:
    """The derivative's matrix times `columns`, and times `rows` on the left. None means all of it.

    A value is NaN where the reference has none. `kinked` says that no derivative exists here, and
    `rough` that f showed noise which was not measured in full. `mode` is that of autodiff.
    """

    value: np.ndarray
    error: np.ndarray | float
    method: str
    columns: Directions | None = None
    rows: Directions | None = None
    kinked: bool = False
    rough: bool = False
    mode: str = ""

    @property
    def is_entrywise(self) -> bool:
        return all(side is None or side.are_coordinates for side in (self.rows, self.columns))

    def project(self, matrix: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """Another matrix, such as the claim's, along the directions that were measured.

        `combine` joins the terms of each sum: `np.hypot` gives their 2-norm, and `np.maximum` the
        largest absolute value.
        """
        if self.columns is not None:
            matrix = self.columns.project(matrix, combine)
        return matrix if self.rows is None else self.rows.project(matrix.T, combine).T

    def scatter(self, values: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
        """Entrywise values in their places in the whole matrix."""
        if self.columns is None:
            return values
        matrix = np.full(shape, fill, values.dtype)
        if self.is_entrywise:
            rows = np.arange(shape[0]) if self.rows is None else self.rows.indices
            matrix[np.ix_(rows, self.columns.indices)] = values
        return matrix
