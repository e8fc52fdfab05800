"""Find the expressions that are a scalar function h applied to the spectrum of one matrix.

Such a function, and its trace, are differentiated through h and not through the eigenvectors.
That gives the textbook's form, and derivatives that hold at equal eigenvalues.
"""

from collections.abc import Container
from typing import NamedTuple

from matcalc.symbolic.expression.nodes import ONE, Node, ones, postorder, walk
from matcalc.symbolic.expression.operators import chain, column, div, matmul, mul, power
from matcalc.symbolic.functions.complex_numbers import adjoint
from matcalc.symbolic.functions.linear_algebra.factors import (
    factors,
    is_symmetric,
    known_symmetric,
    without_powers,
)
from matcalc.symbolic.functions.matrix_functions.frechet import Frechet, spectral_function
from matcalc.symbolic.functions.spectral.matrix_forms import matrix_form
from matcalc.symbolic.functions.spectral.perturbation import EIGEN, SINGULAR, recomposed
from matcalc.symbolic.functions.spectral.scalar_functions import ARGUMENT, entry_of, lifted
from matcalc.symbolic.functions.table import apply, constant, define, scalar_of_square

_NAMED = ("expm", "logm", "sqrtm", "powm")
_ALGEBRA = ("add", "sub", "neg", "mul", "div", "matmul", "matpow", "inv", "transpose")


class MatrixFunction(NamedTuple):
    """h(matrix), where `entry` is h at `ARGUMENT`. A multiple of the identity has no matrix."""

    entry: Node
    matrix: Node | None


def as_matrix_function(x: Node) -> MatrixFunction:
    """x as h(M) for the innermost possible M: A*logm(A) is h(A) for h(t) = t log t.

    If there is none, M is x and h is the identity.
    """

    def square_operands(node: Node) -> list[Node]:
        is_open = node.op in _NAMED + _ALGEBRA
        return [arg for arg in node.args if is_open and arg.shape == x.shape]

    done: dict[Node, MatrixFunction] = {}
    for node in postorder(x, square_operands):
        done[node] = _composed(node, done) or MatrixFunction(ARGUMENT, node)
    return done[x]


def _composed(x: Node, known: dict[Node, MatrixFunction]) -> MatrixFunction | None:
    """x as h(M), if its matrix operands are all `known` functions of the same M."""
    if x.op == "eye":
        return MatrixFunction(ONE, None)
    if x.op == "_matrix_function" and not x.detail.order:
        h, inside, parameters, _ = Frechet.of(x)
        inside = inside.args[0] if inside.op == "_symmetric" else inside
        return None if isinstance(h, str) else MatrixFunction(h(ARGUMENT, parameters), inside)
    if x.op not in _NAMED + _ALGEBRA or any(arg.ndim and arg not in known for arg in x.args):
        return None
    matrices = {known[arg].matrix for arg in x.args if arg.ndim} - {None}
    if len(matrices) > 1:
        return None
    matrix = next(iter(matrices), None)
    first, *rest = (known[arg].entry if arg.ndim else arg for arg in x.args)
    match x.op, [arg.ndim for arg in x.args]:
        case ("add" | "sub", [2, 2]) | ("neg", _) | ("div", [2, 0]):
            return MatrixFunction(Node(x.op, (first, *rest)), matrix)
        case ("matmul", _) | ("mul", [0, 2] | [2, 0]):
            others = [entry for entry in (first, *rest) if entry != ONE]
            return MatrixFunction(chain(mul, *others or [ONE]), matrix)
        case _ if matrix is None:
            return None
        case "matpow", _:
            return MatrixFunction(power(first, *rest), matrix)
        case "inv", _:
            return MatrixFunction(div(ONE, first), matrix)
        case "transpose", _ if is_symmetric(matrix):
            return MatrixFunction(first, matrix)
        case name, _ if name in _NAMED:
            return MatrixFunction(named_entry(name, first, matrix, *rest), matrix)
    return None


def named_entry(name: str, entry: Node, matrix: Node, *exponent: Node) -> Node:
    """The scalar function behind a matrix function, applied to `entry`; NaN off its domain."""
    if name == "expm":
        return apply("exp", entry)
    if name == "logm":
        return apply("log", apply("_positive", entry))
    h, parameters = lifted(entry)
    rounding = Node("_rounding", (h(apply("eigvals", matrix), parameters),))
    base = apply("_nonnegative", entry, rounding)
    return power(base, *exponent) if name == "powm" else apply("sqrt", base)


def by_eigenvalues(y: Node) -> Node | None:
    """A named function of a symmetric matrix, from the eigendecomposition that all such share."""
    entry, matrix = as_matrix_function(y)
    if matrix is None or matrix == y or not is_symmetric(matrix):
        return None
    return spectral_function(entry, known_symmetric(matrix))


def as_recomposed(y: Node, only_entrywise: bool) -> Node | None:
    """Replace U*diag(c)*V' within a product by one call, whose derivative holds at equal values.

    With `only_entrywise`, each cᵢ must be a function of the i-th eigenvalue or singular value.
    """
    scalars, arrays = factors(y)
    for start, first in enumerate(arrays):
        for spectrum in (s for s in (EIGEN, SINGULAR) if first.op == s.left):
            _, values, right = spectrum.of(matrix := first.args[0])
            end = start + 1
            while end < len(arrays) and arrays[end].op == "diag" and arrays[end].ndim == 2:
                end += 1
            if arrays[end : end + 1] != [adjoint(right)]:
                continue
            diagonals = [diagonal.args[0] for diagonal in arrays[start + 1 : end]]
            weights = chain(mul, *map(column, diagonals or [ones(*values.shape)]))
            entry = entry_of(weights, values)
            if weights.is_complex or (entry is None and only_entrywise):
                continue
            if entry is not None and spectrum == EIGEN:
                found = spectral_function(entry, matrix)
            else:
                found = recomposed(weights, matrix, spectrum)
            return chain(matmul, *scalars, *arrays[:start], found, *arrays[end + 1 :])
    return None


def has_matrix_function(x: Node, skipped: Container[Node] = ()) -> bool:
    """Whether x calls a matrix function such as expm, other than within the nodes `skipped`."""
    return any(node.op in _NAMED or node.op == "_matrix_function" for node in walk(x, skipped))


def guarded_matrix_form(entry: Node, matrix: Node) -> Node:
    """h(A) by named functions. It is NaN outside h's domain, even if it simplifies to inv(A)."""
    result = matrix_form(entry, matrix)
    for guard in (node for node in walk(entry) if node.op in ("_positive", "_nonnegative")):
        operand = matrix_form(guard.args[0], matrix)
        assert result and operand
        result = Node("_where_defined", (result, apply("sqrtm", operand)), matrix.shape)
    assert result, "the derivatives of a named function have names too"
    return without_powers(result)


def _guard(name: str, summary: str, code: str, arity: int) -> None:
    """Define a domain check: a function that is x in print, and NaN in code outside the domain."""
    define(
        name=name,
        summary=summary,
        family="entrywise",
        operands=("vector(n)",) * arity,
        differential=lambda y, position, dx: None if position else dx,
        definition=lambda y: y.args[0],
        source={"": code},
    )


_guard(
    "_positive",
    "x where it is positive, and NaN elsewhere.",
    "{xp}.where({atom} > 0, {0}, {xp}.nan)",
    1,
)
_guard(
    "_nonnegative",
    "x, but zero where it is negative within a rounding error, and NaN below that.",
    "{xp}.where({atom} >= -{1}, {atom} * ({atom} > 0), {xp}.nan)",
    2,
)
define(
    name="_rounding",
    summary="The rounding error of computed eigenvalues: n machine epsilons of the largest.",
    differential=constant,
    source={"": "(len({0}) * {xp}.finfo({atom}.dtype).eps * {xp}.amax(abs({0})))"},
)


define(
    name="_where_defined",
    summary="The first matrix, or NaN if the second is NaN.",
    differential=lambda y, k, dx: None if k else mul(apply("_validity", y.args[1]), dx),
    definition=lambda y: y.args[0],
    computed_as=lambda y: mul(apply("_validity", y.args[1]), y.args[0]),
)
define(
    name="_validity",
    summary="1, or NaN if the matrix's first entry is not finite.",
    layout=scalar_of_square,
    differential=constant,
    definition=lambda y: ONE,
    source={"": "(1 + 0 * {atom}[0, 0])"},
)
