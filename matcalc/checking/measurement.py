"""What a reference says of the derivative at one point: all entries, or weighted sums of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Directions(NamedTuple):
    """Sparse directions. Direction k has `weights` at `indices` from `starts[k]`."""

    indices: np.ndarray
    weights: np.ndarray
    starts: np.ndarray

    @classmethod
    def coordinates(cls, indices: np.ndarray) -> "Directions":
        return cls(indices, np.ones(len(indices)), np.arange(len(indices)))

    @classmethod
    def blocks(
        cls, indices: np.ndarray, sizes: np.ndarray, count: int, rng: np.random.Generator
    ) -> "Directions":
        """Split the indices into runs with random weights, so that errors cannot cancel."""
        if len(indices) <= count:
            return cls.coordinates(indices)
        starts = np.arange(count) * len(indices) // count
        return cls(indices, sizes[indices] * random_weights(len(indices), rng), starts)

    @property
    def are_coordinates(self) -> bool:
        return len(self.starts) == len(self.indices)

    def only(self, k: int | np.integer) -> "Directions":
        """Direction k alone."""
        span = slice(self.starts[k], self.starts[k + 1] if k + 1 < len(self.starts) else None)
        return Directions(self.indices[span], self.weights[span], np.zeros(1, int))

    def project(self, matrix: np.ndarray, bound: bool) -> np.ndarray:
        weights = np.abs(self.weights) if bound else self.weights
        return np.add.reduceat(matrix[:, self.indices] * weights, self.starts, axis=1)


def random_weights(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Numbers of either sign with sizes between 1/2 and 1, so that no entry is left out."""
    draws = rng.uniform(-0.5, 0.5, shape)
    return draws + np.copysign(0.5, draws)


@dataclass(frozen=True)
class Measurement:
    """The derivative's matrix times `columns`, and times `rows` on the left. None means all of it.

    A value is NaN where the reference has none. `kinked` says that no derivative exists here.
    """

    value: np.ndarray
    error: np.ndarray | float
    method: str
    columns: Directions | None = None
    rows: Directions | None = None
    kinked: bool = False

    @property
    def is_entrywise(self) -> bool:
        return all(side is None or side.are_coordinates for side in (self.rows, self.columns))

    def project(self, matrix: np.ndarray, bound: bool = False) -> np.ndarray:
        """The same sums of another matrix. With `bound`, the worst case for a matrix of errors."""
        if self.columns is not None:
            matrix = self.columns.project(matrix, bound)
        return matrix if self.rows is None else self.rows.project(matrix.T, bound).T

    def scatter(self, values: np.ndarray, shape: tuple[int, int], fill: float) -> np.ndarray:
        """Entrywise values in their places in the whole matrix."""
        if self.columns is None:
            return values
        matrix = np.full(shape, fill, values.dtype)
        if self.is_entrywise:
            rows = np.arange(shape[0]) if self.rows is None else self.rows.indices
            matrix[np.ix_(rows, self.columns.indices)] = values
        return matrix
