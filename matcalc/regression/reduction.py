"""Reduce the rows to a small factorisation: by the Gram matrix where that is safe, else by QR."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import FLOAT32, FLOAT64
from matcalc.optimize.control import epsilon, known_true, namespace, on_device, when
from matcalc.optimize.dense import cholesky, invert_triangle, merge_triangles, norms, triangularise
from matcalc.regression import kernels
from matcalc.regression.frame import Frame, frame_of, merge_frames, reframe
from matcalc.regression.row_space import RowSpace, cut_off, row_space
from matcalc.regression.rows import Block, Rows

# A Gram matrix G with a unit diagonal gives standard errors with a relative error of about
# eps |inv(G)|. These are the largest |inv(G)| at which it is used.
LIMIT_SMALL = 1e3  # Twelve digits, for problems that are solved to the last digit.
LIMIT_LARGE = 1e8  # Seven digits.
LIMIT_PRECONDITIONER = 16.0  # Six digits, from a float32 Gram matrix of float64 data.
LIMIT_FLOAT32 = 64.0  # When all is float32, QR is little better up to here.

MANY_COLUMNS = 128  # From here on, a pass costs its products rather than its reading.
_ROWS_SAMPLED = 1024
_COLUMNS_PROBED = 64


class Triangle(NamedTuple):
    """The R of the QR factorisation of a table [A y] in a frame: the summary that merges."""

    frame: Frame
    factor: Any


class Reduction(NamedTuple):
    """All that a solver needs of a design A, its targets y and a penalty matrix Λ.

    `root` is an S with SS' = inv(A'A + Λ) on the minimum-norm solutions. Without a penalty,
    |y − Aθ|² = |targets − design θ|² + leftover.
    """

    frame: Frame
    design: Any
    targets: Any
    leftover: Any
    root: Any
    theta: Any  # The solution, before refinement.
    curvature: Any  # S'A'AS. None without a penalty, where it is the identity on the rank.
    rank: Any
    dependent: Any
    condition: Any  # Of the design with columns of unit norm, roughly.
    contraction: Any  # The factor by which a step of refinement shrinks the error, roughly.


def reduce_rows(rows: Rows, leading: int, alpha: Any = None, *, refined: bool = False) -> Reduction:
    """Factorise the design with `leading` constant columns and the ridge penalty `alpha`.

    A caller whose solution will be `refined` lets a float32 Gram matrix serve float64 data.
    """

    def by_qr() -> Reduction:
        return factorise(triangle_of(rows, leading), alpha, rows.resolution)

    if rows.count < leading + rows.features:
        return by_qr()
    sample = rows.sample(_ROWS_SAMPLED)
    frame = frame_of(sample, leading)
    if sample is not rows and not frame.spread[rows.features :].all():
        frame = frame_of(rows, leading)  # The sample gave a rare target no unit.
    frame = frame.penalised(alpha)
    wide = rows.features >= MANY_COLUMNS
    if refined and wide and not rows.small and sample is not rows:
        condition = _probe(sample, frame, alpha)
        in_range = abs(np.log2(frame.unit)).max() + abs(np.log2(frame.weight_unit)) < 64
        if in_range and condition**2 <= 4 * LIMIT_PRECONDITIONER:
            reduction = _by_gram(rows, frame, alpha, FLOAT32)
            if (condition := reduction.condition) ** 2 <= LIMIT_PRECONDITIONER:
                return reduction
            del reduction
        if not condition**2 <= LIMIT_LARGE:
            return by_qr()
    reduction = _by_gram(rows, frame, alpha, rows.dtype)
    limit = LIMIT_FLOAT32 if rows.dtype != FLOAT64 else LIMIT_SMALL if rows.small else LIMIT_LARGE
    return when(~(reduction.condition**2 <= limit), by_qr, reduction)


def _probe(sample: Rows, frame: Frame, alpha: Any) -> float:
    """The condition of a few rows and columns. That of the whole design is seldom smaller."""
    columns = sample.fold(_first_columns, frame)
    if alpha is not None:
        columns = columns + np.diag(frame.penalties(alpha)[:_COLUMNS_PROBED])
    varies = columns.diagonal() > 0
    sizes = np.sqrt(columns.diagonal()[varies])
    root = invert_triangle(cholesky(columns[varies][:, varies])) if varies.any() else None
    return 1.0 if root is None else float(_largest_singular_value(root, sizes))


def _first_columns(block: Block, frame: Frame) -> Any:
    return kernels.gram(frame.table(block)[:, :_COLUMNS_PROBED])


@dataclass(frozen=True)
class _Gram:
    """The Gram matrix of a block's table, its count of rows and their weight."""

    dtype: np.dtype

    def __call__(self, block: Block, frame: Frame) -> tuple[Any, Any, Any]:
        gram = kernels.gram(frame.table(block, self.dtype)).astype(block.X.dtype, copy=False)
        return gram, (block.weights > 0).sum(), block.weights.sum()


def _by_gram(rows: Rows, frame: Frame, alpha: Any, dtype: np.dtype) -> Reduction:
    """Cholesky's factorisation. Its `condition` is infinite or NaN if it cannot be trusted."""
    plain, factors = (frame, None) if rows.small else frame.unscaled()
    gram, count, weight = rows.fold(_Gram(dtype), plain)
    if factors is not None:
        gram *= factors
        gram *= factors.T
    xp, size = namespace(gram), frame.parameters
    normal, moments = gram[:size, :size], gram[:size, size:]
    design = cholesky(normal if alpha is None else normal + xp.diag(frame.penalties(alpha)))
    root = invert_triangle(design)
    targets = root.T @ moments

    sizes, limits = norms(design), np.finfo(dtype)
    condition = _largest_singular_value(root, sizes)
    noise = _noise(frame, sizes, rows.resolution) / sizes[frame.leading :]
    # A sample chose the units, so other rows may have overflowed or underflowed in them.
    in_range = (sizes.min() > float(limits.tiny) ** 0.25) & xp.isfinite(gram.trace())
    return Reduction(
        replace(frame, count=count, weight=weight),
        design,
        targets,
        xp.maximum(gram.diagonal()[size:] - (targets * targets).sum(axis=0), 0),
        root,
        root @ targets,
        None if alpha is None else _curvature(normal, root, frame.penalty_roots(alpha)),
        xp.int32(size),
        xp.zeros(frame.features, bool),
        xp.where(in_range & (noise.max() * condition < 0.25), condition, np.inf),
        4 * float(limits.eps) * condition**2,
    )


def _curvature(normal: Any, root: Any, penalty_roots: Any) -> Any:
    """S'A'AS. It is also I − S'ΛS, which costs a quarter but cancels under a heavy penalty."""
    if not on_device(root) and (penalty_roots**2 <= 1e3 * normal.diagonal()).all():
        return np.eye(len(root)) - kernels.gram(penalty_roots[:, None] * root)
    return root.T @ normal @ root


def _largest_singular_value(root: Any, sizes: Any) -> Any:
    """Of diag(sizes) root, by power iteration from its largest row."""
    xp = namespace(root)
    vector = root[xp.argmax(sizes * norms(root, axis=1))]
    for _ in range(3):
        image = sizes * (root @ (vector / xp.sqrt(vector @ vector)))
        vector = (sizes * image) @ root
    return xp.sqrt(xp.sqrt(vector @ vector))


def _noise(frame: Frame, sizes: Any, resolution: float) -> Any:
    """The norm of the error in each feature's column from the rounding of the data itself."""
    xp, constants = namespace(sizes), sizes[: frame.leading]
    uncentred = sizes[frame.leading :] + xp.abs(frame.offset) * xp.sqrt(constants @ constants)
    return resolution / 2 * uncentred


def triangle_of(rows: Rows, leading: int) -> Triangle:
    """The triangular factor of the rows, by Householder's QR factorisation of each block."""
    frame = finite_frame(rows, leading)
    factor = rows.fold(_factor, frame, merge=merge_triangles)
    return Triangle(frame, factor if on_device(factor) else triangularise(factor))


def finite_frame(rows: Rows, leading: int) -> Frame:
    """The frame of all the rows. NaN or infinity in X shows in it, and is then refused."""
    frame = frame_of(rows, leading)
    if known_true(~namespace(frame.spread).isfinite(frame.spread).all()):
        rows.require_finite()
    return frame


def _factor(block: Block, frame: Frame) -> Any:
    """LAPACK takes a squat block into a triangle faster than it factorises and merges it."""
    table = frame.table(block)
    squat = not on_device(table) and len(table) <= 4 * table.shape[1]
    return table if squat else triangularise(table)


def merge(left: Triangle, right: Triangle) -> Triangle:
    """The triangular factor of two sets of rows together."""
    frame = merge_frames(left.frame, right.frame)
    factors = (reframe(part.factor, part.frame, frame) for part in (left, right))
    return Triangle(frame, merge_triangles(*factors))


def factorise(triangle: Triangle, alpha: Any, resolution: float) -> Reduction:
    """Solve from a QR factorisation, deciding the rank after centring and scaling."""
    frame, factor = triangle.frame.penalised(alpha), triangle.factor
    if alpha is not None:
        factor = reframe(factor, triangle.frame, frame)
    xp, size, leading = namespace(factor), frame.parameters, frame.leading
    if len(factor) <= leading:
        factor = xp.pad(factor, ((0, leading + 1 - len(factor)), (0, 0)))
    design, targets = factor[:size, :size], factor[:size, size:]
    sizes = norms(design)
    noise = _noise(frame, sizes, resolution)
    penalty = None if alpha is None else frame.penalty_roots(alpha)[leading:]
    centred, centred_targets = design[leading:, leading:], targets[leading:]

    def on_row_space() -> _Slopes:
        space = row_space(centred, sizes[leading:], noise, frame.x_unit)
        return _slopes_within(space, centred, centred_targets, penalty)

    if len(centred) < frame.features:
        slopes = on_row_space()
    else:
        slopes = _full_rank_slopes(centred, centred_targets, penalty)
        floor = noise + cut_off(factor) * frame.features**0.5 * sizes[leading:]
        doubt = floor * norms(slopes.root, axis=1)
        slopes = when(~(doubt @ doubt < 1), on_row_space, slopes)

    # The leading columns are orthogonal to each other, so their block of R is diagonal.
    constants = xp.diag(1 / design.diagonal()[:leading])
    top = xp.concatenate([constants, -constants @ design[:leading, leading:] @ slopes.root], axis=1)
    root = xp.concatenate([top, xp.pad(slopes.root, ((0, 0), (leading, 0)))])
    condition = _largest_singular_value(root, sizes)
    image = None if alpha is None else design @ root
    return Reduction(
        frame,
        design,
        targets,
        norms(factor[size:, size:]) ** 2,
        root,
        root @ xp.concatenate([targets[:leading], slopes.targets]),
        None if image is None else image.T @ image,
        (leading + slopes.rank).astype("int32"),
        slopes.dependent,
        condition,
        4 * epsilon(factor) * condition,
    )


class _Slopes(NamedTuple):
    """The centred problem solved: the slopes are root @ targets."""

    root: Any
    targets: Any
    rank: Any
    dependent: Any


def _full_rank_slopes(design: Any, targets: Any, penalty: Any) -> _Slopes:
    xp, size = namespace(design), len(design)
    if penalty is not None:
        # Ridge regression is least squares with a row for each entry of the penalty.
        rows = xp.concatenate([xp.diag(penalty), xp.zeros_like(targets)], axis=1)
        factor = _stacked(rows, xp.concatenate([design, targets], axis=1))
        design, targets = factor[:size, :size], factor[:size, size:]
    return _Slopes(invert_triangle(design), targets, xp.int32(size), xp.zeros(size, bool))


def _slopes_within(space: RowSpace, design: Any, targets: Any, penalty: Any) -> _Slopes:
    xp, size = namespace(design), len(space.kept)
    # A unit row for each column beyond the rank keeps the factor invertible.
    rows = xp.diag(~space.kept).astype(design.dtype)
    if penalty is not None:
        rows = xp.concatenate([penalty[:, None] * space.basis, rows])
    rows = xp.pad(rows, ((0, 0), (0, targets.shape[1])))
    factor = _stacked(rows, xp.concatenate([design @ space.basis, targets], axis=1))
    root = space.basis @ invert_triangle(factor[:size, :size]) * space.kept
    return _Slopes(root, factor[:size, size:], space.kept.sum(dtype="int32"), space.dependent)


def _stacked(penalty_rows: Any, data_rows: Any) -> Any:
    """The penalty comes first, so that a heavy one does not round the targets away."""
    return triangularise(namespace(data_rows).concatenate([penalty_rows, data_rows]))
