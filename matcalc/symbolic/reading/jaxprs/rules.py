"""What each of JAX's primitives means. A rule gives None for a form that it does not cover.

A rule must agree with JAX's derivative as well as with its value, also at kinks and ties.
Booleans are read as zeros and ones.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.nodes import ONE, TWO, ZERO, Node, number
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.blocks import joined
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.arrays.triangles import is_triangle_of_ones, triangle
from matcalc.symbolic.functions.jax_code.stop_gradient import stop_gradient
from matcalc.symbolic.reading.jaxprs import arrays
from matcalc.symbolic.reading.jaxprs.arrays import Array, Lengths, long_axes, of_squeezed


class Call(NamedTuple):
    """A primitive's operands and parameters, and the shape of each result."""

    operands: Sequence[Array]
    params: Mapping[str, Any]
    shapes: Sequence[Lengths]
    is_active: Callable[[Node], bool]  # Whether an expression depends on an input.

    @property
    def x(self) -> Array:
        return self.operands[0]

    @property
    def shape(self) -> Lengths:
        return self.shapes[0]


Rule: TypeAlias = Callable[[Call], Array | list[Array] | None]

# Entry by entry ---------------------------------------------------------------------------------


def on_entries(build: Callable[..., Node]) -> Rule:
    return lambda call: arrays.entrywise(build, call.operands, call.shape)


def _times(a: Node, b: Node) -> Node:
    if a == b:
        return ops.power(a, TWO)
    return b if a == ONE else a if b == ONE else ops.mul(a, b)


def _plus(a: Node, b: Node) -> Node:
    return b if a == ZERO else a if b == ZERO else ops.add(a, b)


def _integer_power(call: Call) -> Array:
    return call.x._replace(node=ops.power(call.x.node, number(call.params["y"])))


def _select(call: Call) -> Array | None:
    """`where`, or `diag`, `tril` or `triu`, which JAX writes as where(mask, x, 0)."""
    if len(call.operands) != 3:
        return None
    condition, otherwise, value = call.operands
    pattern = condition.node
    if value.node == ZERO and is_triangle_of_ones(pattern):
        # where(triangle, 0, x) is where(opposite triangle, x, 0).
        name, shift = ("triu", 1) if pattern.op == "tril" else ("tril", -1)
        pattern = triangle(name, pattern.args[0], (pattern.detail or 0) + shift)
        condition, otherwise, value = condition._replace(node=pattern), value, otherwise
    if otherwise.node == ZERO and value.axes and {*value.axes} <= {*condition.axes}:
        if pattern.op == "eye":
            diagonal = value.node if value.node.ndim == 1 else apply("diag", value.node)
            return condition._replace(node=apply("diag", diagonal))
        if is_triangle_of_ones(pattern):
            matrix = value.along(condition.axes).node
            return condition._replace(node=triangular(pattern.op, matrix, pattern.detail or 0))
    return arrays.entrywise(partial(apply, "where"), [condition, value, otherwise], call.shape)


def triangular(name: str, matrix: Node, diagonal: int = 0) -> Node:
    """`tril` or `triu` of a matrix, unless it is such a triangle already."""
    mirror = "triu" if name == "tril" else "tril"
    if matrix.op == "transpose":
        return ops.flipped(triangular(mirror, matrix.args[0], -diagonal))
    side = {"chol": "tril"}.get(matrix.op, matrix.op)
    is_already = side == name and (matrix.detail or 0) == diagonal
    return matrix if is_already else triangle(name, matrix, diagonal)


_SAME_NAME = "abs sign exp expm1 log log1p sqrt sin cos tan sinh cosh tanh erf erfc lgamma digamma"
COMPARISON_NAMES = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
COMPARISON_NAMES |= {"eq": "equal", "ne": "not_equal"}
_FUNCTIONS = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **COMPARISON_NAMES,
    "logistic": "sigmoid",
    "max": "maximum",
    "min": "minimum",
    "or": "maximum",
    "xor": "not_equal",
}
ENTRYWISE: dict[str, Callable[..., Node]] = {
    **{primitive: partial(apply, name) for primitive, name in _FUNCTIONS.items()},
    "add": _plus,
    "add_any": _plus,
    "mul": _times,
    "and": ops.mul,
    "neg": ops.neg,
    "sub": lambda a, b: a if b == ZERO else ops.sub(a, b),
    "div": lambda a, b: a if b == ONE else ops.div(a, b),
    "pow": ops.power,
    "not": lambda x: apply("equal", x, ZERO),
    "square": lambda x: ops.power(x, TWO),
    "rsqrt": lambda x: ops.div(ONE, apply("sqrt", x)),
    "stop_gradient": stop_gradient,
    "copy": lambda x: x,
    "convert_element_type": lambda x: x,
}

# Moving entries ---------------------------------------------------------------------------------


def _transpose(call: Call) -> Array:
    order = list(call.params["permutation"])
    return arrays.moved(call.x, [order.index(axis) for axis in range(len(order))], call.shape)


def _reshape(call: Call) -> Array | None:
    return None if call.params.get("dimensions") else arrays.with_shape(call.x, call.shape)


def _slice(call: Call) -> Array:
    starts = call.params["start_indices"]
    steps = call.params["strides"] or [1] * len(starts)
    spans = [
        Span(int(i), n, int(step)) for i, n, step in zip(starts, call.shape, steps, strict=True)
    ]
    return arrays.subarray(call.x, spans, call.shape)


def _pieces(x: Array, axis: int, lengths: Sequence[int]) -> list[Array]:
    def piece(start: int, length: int) -> Array:
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        return arrays.subarray(
            x, [Span(start * (k == axis), n) for k, n in enumerate(shape)], shape
        )

    return list(map(piece, accumulate(lengths, initial=0), lengths))


def _split(call: Call) -> list[Array]:
    axis = call.params["axis"]
    return _pieces(call.x, axis, [shape[axis] for shape in call.shapes])


def _unstack(call: Call) -> list[Array]:
    axis = call.params["axis"]
    return [arrays.without_axes(x, [axis]) for x in _pieces(call.x, axis, [1] * len(call.shapes))]


def _joined(call: Call, axis: int) -> Array:
    if len(call.operands) == 1:
        return arrays.with_shape(call.x, call.shape)
    axes = long_axes(call.shape)
    return of_squeezed(
        joined([x.squeezed for x in call.operands], axes.index(axis), len(axes)), call.shape
    )


def _pad(call: Call) -> Array | None:
    is_empty = not any(any(widths) for widths in call.params["padding_config"])
    return call.x if is_empty else None


def _reverse(call: Call) -> Array:
    x = call.x
    for axis in call.params["dimensions"]:
        x = arrays.along_axis("flip", x, int(axis))
    return x


# Sums and products ------------------------------------------------------------------------------


def _reduction(name: str) -> Rule:
    return lambda call: arrays.reduced(name, call.x, call.params["axes"])


def _cumsum(call: Call) -> Array:
    name = "reverse_cumsum" if call.params["reverse"] else "cumsum"
    return arrays.along_axis(name, call.x, int(call.params["axis"]))


def _dot_general(call: Call) -> Array:
    """The result has the batch axes, then the free axes of each operand in turn."""
    summed, batch = call.params["dimension_numbers"]
    free = iter(range(len(batch[0]), len(call.shape)))
    operands = []
    for x, inner, outer in zip(call.operands, summed, batch, strict=True):
        labels = {axis: ~k for k, axis in enumerate(inner)} | {a: k for k, a in enumerate(outer)}
        labels |= {axis: next(free) for axis in range(len(x.shape)) if axis not in labels}
        operands.append((x.squeezed, [labels[axis] for axis in long_axes(x.shape)]))
    axes = long_axes(call.shape)
    return of_squeezed(product(axes, tuple(call.shape[k] for k in axes), *operands), call.shape)


RULES: dict[str, Rule] = {
    **{primitive: on_entries(build) for primitive, build in ENTRYWISE.items()},
    **{f"reduce_{name}": _reduction(name) for name in ("sum", "prod", "max", "min")},
    "reduce_or": _reduction("max"),
    "reduce_and": _reduction("min"),
    "integer_pow": _integer_power,
    "select_n": _select,
    "broadcast_in_dim": lambda call: arrays.moved(
        call.x, [*map(int, call.params["broadcast_dimensions"])], call.shape
    ),
    "squeeze": lambda call: arrays.with_shape(call.x, call.shape),
    "transpose": _transpose,
    "reshape": _reshape,
    "slice": _slice,
    "split": _split,
    "unstack": _unstack,
    "concatenate": lambda call: _joined(call, int(call.params["dimension"])),
    "stack": lambda call: _joined(call, int(call.params["axis"])),
    "pad": _pad,
    "rev": _reverse,
    "cumsum": _cumsum,
    "dot_general": _dot_general,
    # The identity. A kernel places its own barriers.
    "optimization_barrier": lambda call: list(call.operands),
}

KNOWN_PARAMETERS = {
    *("y", "axis", "axes", "dimension", "dimensions", "reverse", "permutation", "padding_config"),
    *("shape", "new_sizes", "sizes", "broadcast_dimensions", "dimension_numbers", "precision"),
    *("start_indices", "limit_indices", "strides"),
    *("new_dtype", "out_dtype", "weak_type", "preferred_element_type", "sharding", "out_sharding"),
    *("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"),
    *("sort_eigenvalues", "full_matrices", "compute_uv"),
}
"""The parameters that the rules know. A primitive with any other parameter set is left to JAX."""
