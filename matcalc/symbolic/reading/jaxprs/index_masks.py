"""Read a comparison of a row index with a column index, which is how JAX builds `eye` and `tri`."""

import numpy as np

from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.nodes import ZERO, eye, ones
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.triangles import triangle
from matcalc.symbolic.reading.jaxprs.arrays import Array, Lengths
from matcalc.symbolic.reading.jaxprs.graph import Step, Value
from matcalc.symbolic.reading.jaxprs.rules import COMPARISON_NAMES


def index_mask(step: Step, shape: Lengths) -> Array | None:
    """The mask that a step gives, if it is such a comparison."""
    if step.primitive not in COMPARISON_NAMES or 0 in shape:
        return None
    left, right = map(_as_index, step.operands)
    if left is None or right is None:
        return None
    # A comparison broadcasts an axis of length 1, whose index is then 0 throughout.
    if any(
        x.shape[axis] != shape[axis]
        for x, (axis, _) in zip(step.operands, (left, right), strict=True)
    ):
        return None
    return _compared(step.primitive, (left[0], right[0]), left[1] - right[1], shape)


def _compared(sign: str, axes: tuple[int, int], offset: int, shape: Lengths) -> Array | None:
    """The mask of a comparison such as i + offset >= j, where i and j run along `axes`."""
    rows, columns = (shape[axis] for axis in axes)
    diagonals = {"ge": ("tril", 0), "gt": ("tril", -1), "le": ("triu", 0), "lt": ("triu", 1)}
    if axes[0] == axes[1] or 1 in (rows, columns):
        return None
    if sign in diagonals:
        name, diagonal = diagonals[sign]
        node = triangle(name, ones(rows, columns), offset + diagonal)
    elif rows == columns and not offset:
        node = eye(rows) if sign == "eq" else apply("equal", eye(rows), ZERO)
    else:
        return None
    is_transposed = axes[0] > axes[1] and sign in diagonals
    return Array(ops.transpose(node) if is_transposed else node, tuple(sorted(axes)), shape)


def _as_index(value: Value) -> tuple[int, int] | None:
    """The axis and offset, if each entry is its index along that axis plus an offset."""
    step = value.step
    if step is None or value.dtype not in (np.int32, np.int64):
        return None
    if step.primitive == "iota":
        return int(step.eqn.params["dimension"]), 0
    inner = _as_index(step.operands[0]) if step.primitive in ("add", "broadcast_in_dim") else None
    if inner is None:
        return None
    if step.primitive == "add":
        offset = step.operands[1].scalar
        return None if offset is None else (inner[0], inner[1] + int(offset))
    axis = int(step.eqn.params["broadcast_dimensions"][inner[0]])
    return (axis, inner[1]) if value.shape[axis] == step.operands[0].shape[inner[0]] else None
