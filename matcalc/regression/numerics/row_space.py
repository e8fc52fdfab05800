"""Decide the rank of a design, and find the subspace that holds its minimum-norm solutions."""

from typing import NamedTuple

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import loop
from matcalc.optimize.dense import norms, thin_svd
from matcalc.regression.numerics.scaling import Scaling

_MOST_COLUMNS_GROUPED = 2048
# In eps, by the bytes in a number. float32 has too few digits to afford float64's margin.
_CUT_OFF = {8: 128, 4: 16}
_SVD_ROUNDINGS = 64  # The backward error of QR and the SVD together, in eps.
_LARGEST_PROJECTOR_ERROR = 1e-3  # In an entry of the projector on the null space.


class RowSpace(NamedTuple):
    """A basis of the minimum-norm parameters. Its columns beyond the rank are zero."""

    basis: Array
    kept: Array  # For each column of the basis, whether it is within the rank.
    dependent: Array  # For each feature, whether it is part of a dependency.


def cut_off(matrix: Array) -> float:
    """The relative size of a singular value that a QR factorisation cannot tell from zero."""
    return _CUT_OFF[matrix.dtype.itemsize] * epsilon(matrix)


def row_space(design: Array, sizes: Array, noise: Array, scaling: Scaling) -> RowSpace:
    """The row space of a scaled design, from its triangular factor and its columns' norms.

    `noise` is the rounding error that each feature carries from the data. The norm to minimise
    is that of the coefficients in the data's own units.
    """
    xp, eps, leading = namespace(design), epsilon(design), scaling.leading
    triangle, sizes, unit = design[leading:, leading:], sizes[leading:], scaling.x_unit
    varies = norms(triangle) > noise + cut_off(triangle) * sizes
    gain = xp.where(varies, 1 / xp.where(varies, sizes, 1), 0)
    _, values, right = thin_svd(triangle * gain)
    floor = cut_off(triangle) * values[0] + norms((noise * gain)[:, None] * right)
    kept = values > floor
    order = xp.argsort(~kept, stable=True)
    kept = kept[order]
    right = right[:, order] * kept * varies[:, None]

    scale = xp.where(varies, sizes * unit, 0)
    if len(right) <= max(_MOST_COLUMNS_GROUPED, len(values)):
        smallest = xp.where(kept, values[order], values[0]).min()
        # Rounding turns the null space by about eps times the condition number (Wedin).
        turn = _SVD_ROUNDINGS * eps * values[0] / xp.where(smallest > 0, smallest, 1)
        tolerance = xp.minimum(turn, _LARGEST_PROJECTOR_ERROR)
        linked = xp.abs(xp.eye(len(right), dtype=right.dtype) - right @ right.T) > tolerance
        dependent, largest = linked.any(axis=1), _largest_in_group(scale, linked)
    else:
        dependent, largest = xp.ones_like(varies), scale.max()
    scale = scale / xp.where(largest > 0, largest, 1)

    # Householder QR keeps small rows accurate if the large ones come first.
    rows = xp.argsort(-scale)
    orthonormal = xp.linalg.qr((scale[:, None] * right)[rows])[0][xp.argsort(rows)] * kept
    basis = (scale * gain)[:, None] * orthonormal
    if (shear := scaling.shear) is not None:
        basis += unit[:, None] * shear.minimum_norm_correction(
            basis / unit[:, None], orthonormal, dependent
        )
    basis = scaling.padded(basis / xp.where(kept, norms(basis), 1))
    constants = xp.eye(len(basis), leading, dtype=basis.dtype)
    return RowSpace(xp.concatenate([constants, basis], 1), scaling.padded(kept, True), dependent)


def _largest_in_group(scale: Array, linked: Array) -> Array:
    """For each column, the largest scale among the columns that dependencies tie it to.

    Only ratios of scales within such a group affect the minimum-norm solution. Those between
    groups would just magnify rounding errors, so the caller divides them out.
    """
    xp = namespace(scale)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[1], xp.maximum(state[1], xp.where(linked, state[1], 0).max(axis=1))

    return loop(lambda state: (state[1] > state[0]).any(), spread, spread((scale, scale)))[1]
