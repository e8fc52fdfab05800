"""expm, logm and sqrtm, and the names under which their derivatives are printed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, eye, number
from matcalc.symbolic.expression.operators import describe, first_difference, matmul, require_square
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.text import ATOM, POWER, Printed, within
from matcalc.symbolic.functions.linear_algebra.factorisations import why_not_finite
from matcalc.symbolic.functions.linear_algebra.factors import factors, is_symmetric, known_symmetric
from matcalc.symbolic.functions.matrix_functions import reference
from matcalc.symbolic.functions.matrix_functions.frechet import Frechet, applied
from matcalc.symbolic.functions.matrix_functions.frechet_forms import (
    along_own_function,
    as_frechet,
    plus_transpose,
    scalar_slope,
)
from matcalc.symbolic.functions.matrix_functions.recognition import (
    by_eigenvalues,
    guarded_matrix_form,
    named_entry,
)
from matcalc.symbolic.functions.spectral.scalar_functions import ARGUMENT, lifted
from matcalc.symbolic.functions.table import Layout, apply, define, same_square

_HIGHEST_ORDER = 4  # The derivative of order k has 2k + 2 axes, so this one has ten.


def why_no_logarithm(matrix: np.ndarray, *others: np.ndarray) -> str | None:
    """Why a matrix has no principal logarithm or root."""
    if reason := why_not_finite(matrix):
        return reason
    values = np.linalg.eigvals(matrix)
    # A repeated real eigenvalue can split into a complex pair, by the root of the rounding error.
    is_real = abs(values.imag) <= np.finfo(matrix.dtype).eps ** 0.5 * abs(values)
    lowest = values.real[is_real].min(initial=np.inf)
    if lowest > len(matrix) * np.finfo(matrix.dtype).eps * abs(values).max():
        return None
    return f"the matrix has the eigenvalue {lowest:.3g}, which is negative or zero within rounding"


def commutes(change: Node, matrix: Node) -> bool:
    """Whether dA is a multiple of I or of A. It then commutes with A, so df = dA*f′(A)."""
    return factors(change)[1] in ([eye(matrix.shape[0])], factors(matrix)[1])


def _d_function(y: Node, position: int, dx: Node) -> Node:
    (matrix,) = y.args
    if not commutes(dx, matrix):
        return Frechet(y.op, matrix).along(dx)
    return matmul(dx, guarded_matrix_form(scalar_slope(y.op), matrix))


def _frechet_by_eigenvalues(name: str, y: Node) -> Node | None:
    """A Fréchet derivative at a symmetric matrix, from its eigendecomposition."""
    matrix, direction = y.args
    if not is_symmetric(matrix):
        return None
    h, parameters = lifted(named_entry(name, ARGUMENT, matrix))
    return Frechet(h, known_symmetric(matrix), parameters).along(direction)


def _d_frechet(name: str, y: Node, position: int, dx: Node) -> Node:
    """Df(A)[E] is linear in E, and its derivative by A is the second Fréchet derivative."""
    matrix, direction = y.args
    derivative = Frechet(name, matrix)
    return derivative.along(dx) if position else derivative.along(dx, direction)


def _pair_layout(name: str, matrix: Node, direction: Node, axis: None) -> Layout:
    require_square(name, matrix)
    require_square(name, direction)
    if sizes := first_difference(matrix.shape, direction.shape):
        message = f"{name} needs one size, but {describe(matrix)} and {describe(direction)}."
        raise ShapeError(message, sizes)
    return matrix.shape, False


def _tensor_layout(name: str, order: Node, matrix: Node, axis: None) -> Layout:
    require_square(name, matrix)
    if order.value not in range(1, _HIGHEST_ORDER + 1):
        raise FormulaError(f"{name}'s order is a whole number from 1 to {_HIGHEST_ORDER}.")
    return matrix.shape * (_order(order) + 1), False


def _order(order: Node) -> int:
    return int(order.value or 0)


def _literal_tensor(function: Callable[[Any], Any], order: int, matrix: Any) -> Any:
    for _ in range(order):
        function = jax.jacfwd(function)
    return function(matrix)


def _d_tensor(y: Node, position: int, dx: Node) -> Node:
    return applied(apply(y.op, number(_order(y.args[0]) + 1), y.args[1]), dx)


def _along_units(name: str, y: Node) -> Node:
    """The whole derivative: each direction runs over the unit matrices, along two axes of y."""
    order, matrix = y.args

    def units(k: int) -> Node:
        labels = list(range(2 * k + 4))
        labels[-2:] = 0, 1
        return contract(labels, y.shape[: len(labels)])

    return Frechet(name, matrix).along(*map(units, reversed(range(_order(order)))))


def _family(name: str, scalar_name: str, summary: str, operand: str, **fields: Any) -> None:
    """Define a matrix function, its derivative along a direction, and its whole derivative."""
    literal = getattr(reference, name)
    why_not = fields["domain"]
    define(
        name=name,
        on_complex="holomorphic",
        is_matrix_function=True,
        summary=summary,
        operands=(operand,),
        layout=same_square,
        of_scalar=lambda x: apply(scalar_name, x),
        evaluate=literal,
        differential=_d_function,
        kernel_rewrites={name: by_eigenvalues},
        computed_as=lambda y: Frechet(name, *y.args).node,
        is_symmetric=lambda y: is_symmetric(*y.args),
        **fields,
    )
    define(
        name=f"{name}_frechet",
        on_complex="holomorphic",
        is_matrix_function=True,
        summary=f"`{name}_frechet(A, E)` is the derivative of `{name}(A + t*E)` by t at zero.",
        operands=(operand, "matrix(n,n)"),
        layout=_pair_layout,
        evaluate=lambda matrix, direction: jax.jvp(literal, (matrix,), (direction,))[1],
        differential=partial(_d_frechet, name),
        kernel_rewrites={f"{name}_frechet": partial(_frechet_by_eigenvalues, name)},
        computed_as=lambda y: Frechet(name, y.args[0]).along(y.args[1]),
        domain=lambda matrix, direction: why_not(matrix),
        is_symmetric=lambda y: all(map(is_symmetric, y.args)),
        shown_as={
            f"{name}_frechet": partial(along_own_function, name),
            "add": partial(plus_transpose, name),
        },
    )
    define(
        name=f"{name}_derivative",
        on_complex="holomorphic",
        summary=f"`{name}_derivative(k, A)` is the k-th derivative of `{name}`, with the two axes "
        "of the result and then two for each order.",
        operands=("size", operand),
        layout=_tensor_layout,
        evaluate=partial(_literal_tensor, literal),
        differential=_d_tensor,
        computed_as=partial(_along_units, name),
        shown_as={"einsum": partial(as_frechet, name)},
        domain=lambda order, matrix: why_not(matrix),
    )


_family(
    "expm",
    "exp",
    "The exponential of a square matrix.",
    operand="matrix(n,n)",
    domain=why_not_finite,
)
_family(
    "logm",
    "log",
    "The principal logarithm of a matrix with no eigenvalue that is negative or zero.",
    operand="spd(n)",
    domain=why_no_logarithm,
)
_family(
    "sqrtm",
    "sqrt",
    "The principal square root of a matrix with no eigenvalue that is negative. A singular one "
    "must be symmetric by its form.",
    operand="spd(n)",
    domain=why_no_logarithm,
    latex=lambda y, args: Printed(f"{within(args[0], ATOM)}^{{1/2}}", POWER),
)
