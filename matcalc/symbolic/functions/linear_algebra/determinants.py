"""The determinant and its logarithm, with derivatives that hold at a singular matrix too."""

from itertools import combinations, permutations

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import add, flipped, matmul, mul, sub, transpose
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.functions.arrays.linear import inner
from matcalc.symbolic.functions.arrays.prod import omitted_products
from matcalc.symbolic.functions.complex_numbers import real_change
from matcalc.symbolic.functions.linear_algebra.factorisations import item_of
from matcalc.symbolic.functions.scalars import stable_forms
from matcalc.symbolic.functions.table import apply, constant, define, scalar_of_square


def _cofactors(matrix: Node, order: int) -> Node:
    """The determinant's derivative of this order. The first is the matrix of cofactors."""
    return Node("_cofactors", (matrix,), matrix.shape * order, detail=order)


def _adjugate_in_product(y: Node) -> Node | None:
    """det(A)*inv(A)' is the matrix of cofactors."""
    determinant, other = sorted(y.args, key=lambda operand: operand.ndim)
    if determinant.op != "det" or (determinant.ndim, other.ndim) != (0, 2):
        return None
    inverse, cofactors = apply("inv", *determinant.args), _cofactors(determinant.args[0], 1)
    return {inverse: transpose(cofactors), transpose(inverse): cofactors}.get(other)


def _determinant_part(x: Node) -> stable_forms.LogForm | None:
    if x.op != "det":
        return None
    return stable_forms.LogForm(apply("logdet", *x.args), apply("_det_sign", *x.args))


define(
    name="det",
    summary="The determinant of a square matrix.",
    operands=("matrix(n,n)",),
    layout=scalar_of_square,
    stacks=True,
    of_scalar=lambda x: x,
    evaluate=jnp.linalg.det,
    on_complex="holomorphic",
    differential=lambda y, _, dx: inner(_cofactors(y.args[0], 1), dx),
    kernel_rewrites={
        "mul": _adjugate_in_product,
        "log": lambda y: stable_forms.logarithm(y, _determinant_part),
    },
    source={"": "{xp}.linalg.det({0})"},
    latex=r"\det({0})",
    spellings=("determinant",),
)

# The compiler knows this entry: in JAX, it shares the inverse's factorisation.
define(
    name="logdet",
    summary="The logarithm of the determinant's absolute value.",
    operands=("matrix(n,n)",),
    layout=scalar_of_square,
    stacks=True,
    of_scalar=lambda x: apply("log", apply("abs", x)),
    evaluate=lambda x: jnp.linalg.slogdet(x)[1],
    on_complex="real",
    differential=lambda y, _, dx: real_change(y, apply("tr", matmul(apply("inv", y.args[0]), dx))),
    source={"": "{xp}.linalg.slogdet({0})[1]"},
    latex=r"\log\lvert\det({0})\rvert",
    spellings=("lndet",),
)

define(
    name="_det_sign",
    summary="The sign of the determinant.",
    operands=("matrix(n,n)",),
    layout=scalar_of_square,
    stacks=True,
    differential=constant,
    source={"": "{xp}.linalg.slogdet({0})[0]"},
)


def _d_cofactors(y: Node, position: int, dx: Node) -> Node:
    higher, labels = _cofactors(y.args[0], y.detail + 1), range(y.ndim + 2)
    return contract(labels[:-2], y.shape, (higher, labels), (dx, labels[-2:]))


def _from_diagonal_form(y: Node) -> Node:
    """Differentiate det(A) = c det(L*A*R), where L*A*R = diag(s) at the point.

    Its k-th derivative along E₁, …, Eₖ sums, over distinct i₁, …, iₖ, the product of the other
    entries of s times the determinant of the k×k matrix (L*Eₐ*R)[iₐ, i_b]. Nothing divides by s.
    """
    (matrix,), order = y.args, y.detail
    form = Node("_diagonal_form", (matrix,))
    left, right = item_of(form, 0, matrix.shape), item_of(form, 1, matrix.shape)
    diagonal, scale = item_of(form, 2, matrix.shape[:1]), item_of(form, 3, ())
    weights = mul(scale, omitted_products(diagonal, order))
    summed = range(2 * order, 3 * order)
    total = None
    for columns in permutations(summed):
        term = contract(
            range(2 * order),
            y.shape,
            (weights, summed),
            *((flipped(left), (2 * a, i)) for a, i in enumerate(summed)),
            *((right, (2 * a + 1, i)) for a, i in enumerate(columns)),
        )
        is_odd = sum(first > second for first, second in combinations(columns, 2)) % 2
        total = term if total is None else sub(total, term) if is_odd else add(total, term)
    assert total is not None
    return total


def _by_jacobi(y: Node) -> Node:
    """Jacobi's formula, det(A)*inv(A)', which is how the cofactors are printed."""
    assert y.detail == 1, "a printed form is differentiated one order at a time"
    return mul(apply("det", *y.args), transpose(apply("inv", *y.args)))


define(
    name="_cofactors",
    summary="The k-th derivative of the determinant, with 2k axes.",
    operands=("matrix(n,n)",),
    differential=_d_cofactors,
    definition=_by_jacobi,
    computed_as=_from_diagonal_form,
)

# Use the inverse if M is well conditioned, and else the SVD. The condition estimate Σ|M ∘ M⁻ᵀ| is
# unchanged by scaling rows or columns. The limit, 100 n², is 100 times that of a random matrix.
_DIAGONAL_FORM = '''
def _diagonal_form(M):
    """L, R, s and c such that L @ M @ R = diag(s) and det(M) = c * prod(s)."""
    identity = {xp}.diag({xp}.ones_like(M[0]))
    det = {xp}.linalg.det(M)
    invertible = {xp}.isfinite(det) & ({xp}.abs(det) >= {xp}.finfo(M.dtype).tiny)
    inverse = {xp}.linalg.inv({xp}.where(invertible, M, identity))
    regular = invertible & ({xp}.sum({xp}.abs(M * inverse.T)) < 100 * len(M) ** 2)

    def largest(M, axis):
        sizes = {xp}.amax({xp}.abs(M), axis)
        sizes = {xp}.where(sizes > 0, sizes, 1)
        return sizes / {xp}.exp({xp}.mean({xp}.log(sizes)))  # Their product must not overflow.

    def by_svd(M):
        rows = largest(M, 1)  # Unless they are scaled alike, the SVD loses the small rows.
        columns = largest(M / rows[:, None], 0)
        U, s, Vt = {xp}.linalg.svd(M / rows[:, None] / columns)
        phase = {xp}.linalg.det(U @ Vt)
        c = phase / {xp}.abs(phase) * {xp}.prod(rows * columns)
        return U.conj().T / rows, (Vt.conj() / columns).T, s + 0 * phase, c  # s gets M's dtype.

    def by_inverse(M):
        return inverse, identity, {xp}.ones_like(M[0]), det
'''
# Under vmap both branches run. The SVD has no derivative at equal singular values, so when its
# result is not used it gets a matrix whose singular values differ.
_JAX_CHOICE = """
    distinct = jnp.diag(jnp.arange(1, len(M) + 1, dtype=M.dtype))
    return jax.lax.cond(regular, by_inverse, by_svd, jnp.where(regular, distinct, M))"""

define(
    name="_diagonal_form",
    summary="A matrix brought to diagonal form, as a tuple.",
    operands=("matrix(n,n)",),
    differential=constant,
    source={"": "_diagonal_form({0})"},
    helpers={
        "": _DIAGONAL_FORM + "\n    return by_inverse(M) if regular else by_svd(M)",
        "jax": _DIAGONAL_FORM + _JAX_CHOICE,
    },
)
define(
    name="det_sign",
    summary="`_det_sign` as a formula prints it: the first result of JAX's slogdet.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: jnp.linalg.slogdet(args[0])[0],
    differential=constant,
    piecewise=True,
    computed_as=lambda y: apply("_det_sign", *y.args),
)
