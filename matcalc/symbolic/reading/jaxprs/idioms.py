"""Name the functions that JAX spells out in primitives, such as softmax with its shift."""

from matcalc.symbolic.expression.nodes import TWO, Node, rewritten
from matcalc.symbolic.expression.operators import flipped, matmul, mul, power
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.contractions import broadcasting
from matcalc.symbolic.functions.scalars.stable_forms import softmax_in_quotient
from matcalc.symbolic.reading.jaxprs.square_roots import without_root

# The names of the first and the last of these sorted values.
_ENDS = {"eigvals": ("lambda_min", "lambda_max"), "svals": ("sigma_max", "sigma_min")}


def with_idioms_recognised(root: Node) -> Node:
    """An equal expression, with the same derivatives, in the usual notation."""
    return rewritten(root, lambda y: _idiom(y) or without_root(y))


def _idiom(y: Node) -> Node | None:
    match y:
        case Node("div"):
            return softmax_in_quotient(y)
        case Node("mul", [a, b]) if a == b:
            return power(a, TWO)
        case Node("sub", [z, repeated]):
            return _as_log_softmax(z, repeated)
        case Node("add", [left, right]):
            return _as_logsumexp(left, right) or _as_logsumexp(right, left)
        case Node("softmax" | "log_softmax", [Node("sub", [z, shift])]) if z.shape == y.shape:
            # Neither changes with a shift along its axis.
            is_shift = any(x.op == "stop_gradient" for x in _broadcast_sources(shift, z, y.detail))
            return y.with_args((z,)) if is_shift and z.row == y.row else None
        case Node("abs", [Node("sum", [Node("exp")]) as positive]):
            return positive
        case Node("sqrt", [Node("sum", [Node("pow", [x, two])]) as total]) if two == TWO:
            return apply("norm", x, axis=total.detail)
        case Node("sum", [Node("diag", [Node("diag", [x])])], ()) if x.ndim == 2:
            return apply("tr", x)
        case Node("sum", [Node("diag", [x])], ()) if x.ndim == 2:
            return apply("tr", x)
        case Node("matmul", [Node("transpose", [Node("vec", [a])]), Node("vec", [b])], ()):
            return apply("sum", mul(flipped(a), flipped(b))) if a.shape == b.shape else None
        case Node("matmul", [Node("transpose", [Node("matmul", [Node("transpose", [a]), x])]), b]):
            is_row_times_matrix = (a.ndim, x.ndim) == (2, 1)  # JAX's x @ A, which is read as A'*x.
            return matmul(matmul(flipped(x), a), b) if is_row_times_matrix else None
        case Node("slice", [Node("eigvals" | "svals", [matrix]) as values], ()):
            (position,) = y.detail.items
            first, last = _ENDS[values.op]
            name = {0: first, values.shape[0] - 1: last}.get(position)
            return apply(name, matrix) if name else None
    return None


def _broadcast_sources(repeated: Node, like: Node, axis: int | None) -> list[Node]:
    """The array that was broadcast along `axis` to the shape of `like`, in a list of at most one.

    In Z − max(Z, axis=1), that is the vector of row maxima.
    """
    axes = [k for k in range(like.ndim) if axis not in (None, k)]
    lengths = tuple(like.shape[k] for k in axes)
    return [
        x
        for x in (repeated, *repeated.args[:1])
        if x.shape == lengths and not x.row and broadcasting(x, axes, like.shape) == repeated
    ]


def _as_log_softmax(z: Node, repeated: Node) -> Node | None:
    """z − log Σ exp(z)."""
    for x in (repeated, *repeated.args[:1]):
        match x:
            case Node("log", [Node("sum", [Node("exp", [same])]) as total]) if same == z:
                has_axis = z.ndim == 1 or total.detail is not None
                if has_axis and x in _broadcast_sources(repeated, z, total.detail):
                    return apply("log_softmax", z, axis=total.detail)
    return None


def _as_logsumexp(logarithm: Node, shift: Node) -> Node | None:
    """log Σ exp(z − c) + c."""
    match logarithm:
        case Node("log", [Node("sum", [Node("exp", [Node("sub", [z, c]) as shifted])]) as total]):
            is_whole = (z.shape, z.row) == (shifted.shape, shifted.row)
            if is_whole and shift in _broadcast_sources(c, z, total.detail):
                return apply("logsumexp", z, axis=total.detail)
    return None
