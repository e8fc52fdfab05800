"""Read a matrix expression as a product of factors, and tell from its form if it is symmetric."""

from functools import lru_cache

from matcalc.symbolic.expression.nodes import ONE, TWO, Node, digest, eye, rewritten, walk
from matcalc.symbolic.expression.operators import add, column, div, flipped, matmul
from matcalc.symbolic.functions.complex_numbers import adjoint, conjugated
from matcalc.symbolic.functions.table import FUNCTIONS, apply, define

_DEEPEST_CHAIN = 8  # Deeper products stay whole, so that repeated squaring is not written out.


def factors(x: Node, depth: int = _DEEPEST_CHAIN) -> tuple[list[Node], list[Node]]:
    """The scalars, and the arrays in order, whose product is x. A .* v' counts as A*diag(v)."""
    if not x.ndim:
        return [x], []
    parts: tuple[Node, ...] = ()
    match x.op, x.args:
        case "matmul", _:
            parts = x.args
        case "neg", (inside,):
            parts = (Node("neg", (ONE,)), inside)
        case "div", (above, below) if not below.ndim:
            parts = (div(ONE, below), above)
        case "div", (above, below) if above.ndim == 2 and below.row:
            parts = (above, apply("diag", div(ONE, column(below))))
        case "mul", _:
            small, large = sorted(x.args, key=lambda operand: operand.ndim)
            if not small.ndim:
                parts = (small, large)
            elif small.row and large.ndim == 2:
                parts = (large, apply("diag", column(small)))
        case "transpose", (inside,) if depth:
            scalars, arrays = factors(inside, depth - 1)
            return scalars, [flipped(array) for array in reversed(arrays)]
    if not parts or not depth:
        return [], [x]
    found = [factors(part, depth - 1) for part in parts]
    return [s for scalars, _ in found for s in scalars], [a for _, arrays in found for a in arrays]


@lru_cache(maxsize=1024)
def is_symmetric(x: Node) -> bool:
    """Whether x is its own transpose for all values of its symbols, as B'*S*B and A + A' are."""
    return x.ndim == 2 and len(set(_hashes(x))) == 1


@lru_cache(maxsize=1024)
def is_hermitian(x: Node) -> bool:
    """Whether x is its own conjugate transpose for all values of its symbols, as A^H*A is."""
    return x.ndim == 2 and _hashes(conjugated(x))[0] == _hashes(x)[1]


def _hashes(x: Node) -> tuple[int, int]:
    """Hashes of x and x' that ignore the order of a sum and the brackets of a product."""
    known: dict[Node, tuple[int, int]] = {}
    for node in walk(x):
        known[node] = _node_hashes(node, known)
    return known[x]


def _node_hashes(x: Node, known: dict[Node, tuple[int, int]]) -> tuple[int, int]:
    """The two hashes of one node, from those of its parts. Side 0 is x, and side 1 is x'."""
    function = FUNCTIONS.get(x.op)

    def hashed(part: Node, side: int) -> int:
        if part.op == "transpose":
            return hashed(part.args[0], 1 - side)
        if part.op == "diag" and part.ndim == 2:
            return part.key
        return known[part][side] if part in known else digest((part.key, side))

    def combined(side: int) -> int:
        scalars, arrays = factors(x)
        if arrays != [x]:
            in_order = arrays[::-1] if side else arrays
            return digest(([s.key for s in scalars], [hashed(a, side) for a in in_order]))
        if x.op == "add":
            return sum(hashed(arg, side) for arg in x.args)
        if x.op == "outer":
            return digest([column(arg).key for arg in (x.args[::-1] if side else x.args)])
        is_entrywise = function is not None and function.family == "entrywise"
        if is_entrywise or x.op in ("sub", "mul", "div", "pow", "inv", "matpow"):
            return digest((x.op, [hashed(arg, side) for arg in x.args]))
        return digest((x.key, side))

    if x.op == "transpose":
        return hashed(x, 0), hashed(x, 1)
    is_square = x.ndim == 2 and x.shape[0] == x.shape[1]
    if not x.ndim or (is_square and x.op in ("eye", "ones", "diag")):
        return x.key, x.key
    if (x.op == "symbol" and x.detail.symmetric) or (function and function.is_symmetric(x)):
        return x.key, x.key
    return combined(0), combined(1)


def without_powers(x: Node) -> Node:
    """x with each whole matrix power as products, which is what a plan needs."""
    return rewritten(x, lambda y: by_squaring(y) if y.op == "matpow" else None)


def by_squaring(power: Node) -> Node:
    """A whole matrix power as about log₂ n products."""
    base, count = power.args[0], int(power.args[1].detail)
    total = base if count else eye(base.shape[0])
    for digit in f"{count:b}"[1:]:
        total = matmul(total, total)
        total = matmul(total, base) if digit == "1" else total
    return total


def symmetric_change(matrix: Node, dx: Node) -> Node:
    """The part of a change in `matrix` that a function of Hermitian matrices responds to."""
    return dx if is_hermitian(matrix) else div(add(dx, adjoint(dx)), TWO)


def known_symmetric(x: Node) -> Node:
    """x, marked as symmetric in exact arithmetic. A kernel removes what rounding adds."""
    return x if x.op in ("symbol", "_symmetric") else Node("_symmetric", (x,), x.shape)


def with_known_symmetry(y: Node) -> Node | None:
    """Mark the first operand as symmetric if its form shows that it is.

    A numerical test could refuse it: where B'*S*B − P cancels, only unsymmetric rounding is left.
    """
    matrix, *others = y.args
    marked = known_symmetric(matrix) if is_symmetric(matrix) and not matrix.is_complex else matrix
    return None if marked == matrix else y.with_args((marked, *others))


define(
    name="_symmetric",
    summary="A matrix that is symmetric in exact arithmetic.",
    differential=lambda y, _, dx: dx,
    source={"": "_symmetric({0})"},
    helpers={"": "def _symmetric(A):\n    return A / 2 + A.T / 2"},
    shown_as={"_symmetric": lambda y: y.args[0]},
    is_symmetric=lambda y: True,
)
