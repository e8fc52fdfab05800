"""The library functions of linear algebra."""

from collections.abc import Sequence

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import TWO
from matcalc.symbolic.functions import apply, inner
from matcalc.symbolic.functions.arrays.contractions import reduced_over
from matcalc.symbolic.functions.complex_numbers import conj
from matcalc.symbolic.functions.spectral.perturbation import SINGULAR
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.python import arrays
from matcalc.symbolic.reading.python.arguments import (
    Call,
    Unavailable,
    Value,
    checked_axes,
    checked_flag,
    shared_value,
)
from matcalc.symbolic.reading.python.arrays import Array, of_node
from matcalc.symbolic.reading.python.shapes import reversed_axes


def vector_or_matrix_norm(
    call: Call, x: Array, ord: Value = None, axis: Value = None, keepdims: Value = False
) -> Array:
    axes = checked_axes(x, axis)
    order = shared_value(ord)
    if len(axes) > 1 and order not in ("None", "fro"):
        # torch.norm takes the entries as one vector, where torch.linalg.norm does not.
        is_operator_norm = call.library in ("numpy", "jax", "scipy")
        if x.ndim > 2 or not is_operator_norm or checked_flag(keepdims) or axis is not None:
            calls.refuse_matrix_norm(x.node)
        return of_node(_operator_norm(x.whole(), order))

    def norm(node: nodes.Node, own: Sequence[int]) -> nodes.Node:
        return (
            calls.norm(node, order, nodes.number(own[0]))
            if len(own) == 1
            else reduced_over("norm", node, own)
        )

    return arrays.reduced(norm, x, axes, checked_flag(keepdims))


def _operator_norm(x: nodes.Node, order: calls.Value) -> nodes.Node:
    if order in (nodes.ONE, "inf"):
        return apply("max", apply("norm1", x, axis=int(order == "inf")))
    if order not in (TWO, "nuc", nodes.number(-2)):
        calls.refuse_matrix_norm(x)
    name = "sigma_max" if order == TWO else "nuclear_norm" if order == "nuc" else "sigma_min"
    return apply(name, x)


def eigenvalues(call: Call, x: Array) -> Value:
    if call.word == "eig" or (call.word == "eigvals" and call.library):
        raise ParseError(
            f"{call.word} gives the eigenvalues in no fixed order. Write eigvalsh or eigh."
        )
    values = of_node(apply("eigvals", x.whole()))
    return (values, of_node(apply("eigvecs", x.whole()))) if call.word == "eigh" else values


def svd(call: Call, x: Array, full_matrices: Value = True, compute_uv: Value = True) -> Value:
    matrix = x.whole()
    if call.word != "svd" or not compute_uv:
        return of_node(apply("svals", matrix))
    if (full_matrices and matrix.shape[0] != matrix.shape[1]) or call.library == "torch":
        advice = "Only thin singular vectors are read. Write np.linalg.svd(X, full_matrices=False)."
        return Unavailable(advice), of_node(apply("svals", matrix)), Unavailable(advice)
    left, values, right = SINGULAR.of(matrix)
    return of_node(left), of_node(values), of_node(ops.transpose(right))


def dot(call: Call, a: Array, b: Array) -> Array:
    if call.word == "dot" and not (a.ndim and b.ndim):
        return arrays.entrywise(ops.mul, a, b)
    if call.word == "dot" and b.ndim > 2:
        raise ParseError("dot does not multiply batches of matrices. Write @ or np.einsum.")
    return arrays.matmul(a, b)


def inner_product(call: Call, a: Array, b: Array) -> Array:
    if call.word == "inner":
        return dot(Call("dot", "", False), a, reversed_axes(b) if a.ndim else b)
    if a.shape != b.shape:  # vdot flattens its operands.
        a, b = arrays.flattened(a), arrays.flattened(b)
    return of_node(inner(conj(a.whole()), b.whole()))


def kron(call: Call, a: Array, b: Array) -> Array:
    if {a.ndim, b.ndim} == {1, 2} and call.library not in ("numpy", "jax", "torch"):
        calls.refuse_kron_of_vector()
    return arrays.kron(a, b)


def slogdet(call: Call, x: Array) -> tuple:
    sign = Unavailable("The sign from slogdet is not read. Write np.sign(np.linalg.det(A)).")
    return sign, of_node(apply("logdet", x.whole()))


def outer(call: Call, a: Array, b: Array) -> Array:
    return of_node(apply("outer", arrays.flattened(a).whole(), arrays.flattened(b).whole()))
