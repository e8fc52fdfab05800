"""A function of a matrix and its Fréchet derivatives of every order, as one internal call.

The k-th derivative is linear in each of k directions, and its own derivative is the next one. So
nothing is ever differentiated through eigenvectors, and a gradient costs a few matrix products.

A symmetric matrix takes any `ScalarFunction` h, by the formula of Daleckii and Krein. Any other
takes "expm", "logm" or "sqrtm", by the iterations in `algorithms`.
"""

from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

from matcalc.symbolic.expression.nodes import Node, number
from matcalc.symbolic.expression.operators import (
    INDEX_LETTERS,
    add,
    chain,
    einsum,
    matmul,
    mul,
    transpose,
)
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.functions.complex_numbers import adjoint, conj
from matcalc.symbolic.functions.linear_algebra.factorisations import eigh
from matcalc.symbolic.functions.linear_algebra.factors import known_symmetric, symmetric_change
from matcalc.symbolic.functions.spectral.divided_differences import divided_differences
from matcalc.symbolic.functions.spectral.matrix_forms import matrix_form, tidy_entries
from matcalc.symbolic.functions.spectral.perturbation import EIGEN, weighted
from matcalc.symbolic.functions.spectral.scalar_functions import (
    ARGUMENT,
    ScalarFunction,
    lifted,
    parameter,
)
from matcalc.symbolic.functions.table import apply, define


class _Detail(NamedTuple):
    function: ScalarFunction | str
    order: int


class Frechet(NamedTuple):
    """The derivative of `function` at `matrix` along each of the `directions`; for none, its value.

    A direction may have batch axes after its two matrix axes. The first direction has all the
    result's batch axes, and each other direction has an initial run of them, perhaps none.
    """

    function: ScalarFunction | str
    matrix: Node
    parameters: tuple[Node, ...] = ()
    directions: tuple[Node, ...] = ()

    @classmethod
    def of(cls, y: Node) -> "Frechet":
        function, order = y.detail
        return cls(function, y.args[order], y.args[order + 1 :], y.args[:order])

    @property
    def node(self) -> Node:
        operands = (*self.directions, self.matrix, *self.parameters)
        detail = _Detail(self.function, len(self.directions))
        return Node("_matrix_function", operands, operands[0].shape, detail=detail)

    def along(self, *directions: Node) -> Node:
        return self._replace(directions=directions).node


def spectral_function(entry: Node, matrix: Node) -> Node:
    """V*diag(h(λ))*V' for a symmetric matrix, where `entry` is h at `ARGUMENT`."""
    h, parameters = lifted(entry)
    return Frechet(h, matrix, parameters).node


def _with_batch(direction: Node, y: Node) -> Node:
    """A direction, repeated along the axes of y that it lacks."""
    if direction.shape == y.shape:
        return direction
    return contract(range(y.ndim), y.shape, (direction, range(direction.ndim)))


def _transposed(x: Node) -> Node:
    """The transpose of a square matrix, whose further axes are a batch."""
    if x.ndim == 2:
        return transpose(x)
    return contract((1, 0, *range(2, x.ndim)), x.shape, (x, range(x.ndim)))


def _differential(y: Node, position: int, dx: Node) -> Node:
    call = Frechet.of(y)
    h, matrix, _, directions = call
    if position < len(directions):  # The derivative is symmetric in its directions.
        return call.along(_with_batch(dx, y), *directions[:position], *directions[position + 1 :])
    if isinstance(h, str):
        return call.along(_with_batch(dx, y), *directions)
    if position == len(directions):
        return call.along(_with_batch(symmetric_change(matrix, dx), y), *directions)
    by = parameter(position - len(directions) - 1)
    return mul(dx, call._replace(function=h.derivative(by)).node)


def _carry(y: Node, change: Node, forwards: bool) -> Node:
    """The JVP takes E to Df[E, …]. The VJP is Df[G', …]', since tr(G*Df[E]) = tr(E*Df[G])."""
    call = Frechet.of(y)
    if forwards:
        return call.along(change, *call.directions[1:])
    return _transposed(call.along(_transposed(change), *call.directions[1:]))


def _rotated(x: Node, vectors: Node) -> Node:
    """V'*x*V on the two leading axes."""
    batch = range(4, x.ndim + 2)
    return contract(
        (2, 3, *batch), x.shape, (conj(vectors), (0, 2)), (x, (0, 1, *batch)), (vectors, (1, 3))
    )


def _by_divided_differences(h: ScalarFunction, call: Frechet) -> Node:
    """In the eigenbasis, sum h[λᵢ, λⱼ, λₖ, …] Eᵢⱼ Fⱼₖ … over all orders of the directions."""
    values, vectors = eigh(call.matrix)
    if not (order := len(call.directions)):
        return weighted(vectors, h(values, call.parameters), vectors)
    shape = call.directions[0].shape
    path = range(order + 1)  # The labels of i, j, k, …
    table = divided_differences(h, call.parameters, values, order)

    def labels(x: Node, rows: int, columns: int) -> Sequence[int]:
        return rows, columns, *range(order + 1, order + x.ndim - 1)

    def steps(directions: Sequence[Node]) -> list[tuple[Node, Sequence[int]]]:
        return [(x, labels(x, *ends)) for x, ends in zip(directions, pairwise(path), strict=True)]

    orders = [*map(steps, permutations(_rotated(x, vectors) for x in call.directions))]
    if len(shape) == 2:  # With no batch, the orders are added first and the table is read once.
        products = (contract(path, table.shape, *operands) for operands in orders)
        orders = [[(chain(add, *products), path)]]
    result = labels(call.directions[0], 0, order)
    terms = (contract(result, shape, (table, path), *operands) for operands in orders)
    return _rotated(chain(add, *terms), adjoint(vectors))


def _computed(y: Node) -> Node:
    call = Frechet.of(y)
    if isinstance(call.function, str):
        return Node(f"_{call.function}", (call.matrix, *call.directions), y.shape)
    return _by_divided_differences(call.function, call)


def applied(tensor: Node, *directions: Node) -> Node:
    """A derivative with two axes for each order, summed against matrices along its last axes."""
    labels, kept = INDEX_LETTERS[: tensor.ndim], tensor.ndim - 2 * len(directions)
    pairs = (labels[k : k + 2] for k in range(kept, tensor.ndim, 2))
    return einsum(f"{labels},{','.join(pairs)}->{labels[:kept]}", tensor, *directions)


def _marked_symmetric(x: Node) -> Node:
    """Mark each product as symmetric for the simplifier. Functions of one matrix commute."""
    if x.op in ("add", "sub", "neg", "mul", "div") and x.ndim:
        return x.with_args(tuple(map(_marked_symmetric, x.args)))
    return known_symmetric(x) if x.op == "matmul" and x.ndim and not x.is_complex else x


def _printed(y: Node) -> Node:
    """The call in terms of public functions, such as logm(A), or else eigvecs and divdiff."""
    h, matrix, parameters, directions = Frechet.of(y)
    if isinstance(h, str):
        tensor = apply(f"{h}_derivative", number(len(directions)), matrix)
        return applied(tensor, *directions)
    vectors, values, _ = EIGEN.of(matrix)

    def at_values(function: ScalarFunction) -> Node:
        return tidy_entries(function(ARGUMENT, parameters), values)

    if not directions:
        named = matrix_form(h(ARGUMENT, parameters), matrix)
        return _marked_symmetric(named) if named else weighted(vectors, at_values(h), vectors)
    (direction,) = directions  # A printed form is differentiated one order at a time.
    table = apply("divdiff", values, at_values(h), at_values(h.derivative()))
    inside = mul(table, chain(matmul, adjoint(vectors), direction, vectors))
    return chain(matmul, vectors, inside, adjoint(vectors))


define(
    name="_matrix_function",
    summary="A function of a matrix, or its derivative along some directions.",
    differential=_differential,
    carry=_carry,
    definition=_printed,
    shown_as={"_matrix_function": _printed},
    computed_as=_computed,
    is_symmetric=lambda y: not y.detail.order and not y.is_complex,
)
