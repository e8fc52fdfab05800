"""Turn a scalar function of the eigenvalues into a matrix expression, such as logm(A) + I."""

from fractions import Fraction
from typing import TypeAlias

from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, eye, number, substitute, walk
from matcalc.symbolic.expression.operators import (
    MAX_MATRIX_POWER,
    add,
    chain,
    div,
    matmul,
    matrix_power,
    mul,
    neg,
    power,
    sub,
)
from matcalc.symbolic.functions.complex_numbers import adjoint
from matcalc.symbolic.functions.linear_algebra.factors import factors
from matcalc.symbolic.functions.spectral.scalar_functions import ARGUMENT, lifted, varying_parts
from matcalc.symbolic.functions.table import FUNCTIONS, apply

Monomial: TypeAlias = frozenset[tuple[Node, Fraction]]  # Each base and its power.
Polynomial: TypeAlias = dict[Monomial, Fraction]

HALF = Fraction(1, 2)
_LARGEST_EXACT_POWER = 64  # A coefficient raised beyond this would be too long to print.


def tidy_entries(entry: Node, x: Node) -> Node:
    """h of each entry of x, for printing: like terms and powers collected, and no domain checks."""
    h, parameters = lifted(_written(_polynomial(entry)))
    return h(x, parameters)


def _polynomial(entry: Node) -> Polynomial:
    """A scalar expression as a sum of products of powers, whose bases cannot be expanded."""
    varying = varying_parts(entry)
    done: dict[Node, Polynomial] = {}
    for node in walk(entry):
        if node.value is not None:
            done[node] = {frozenset(): node.value} if node.value else {}
        elif node.args and (node in varying or (node.op == "neg" and not node.ndim)):
            done[node] = _operation(node, [done[arg] for arg in node.args])
        else:
            done[node] = _atom(node)
    return done[entry]


def _operation(node: Node, args: list[Polynomial]) -> Polynomial:
    match node.op:
        case "add" | "sub":
            return _sum(args[0], _scaled(args[1], 1 if node.op == "add" else -1))
        case "neg":
            return _scaled(args[0], -1)
        case "mul" | "gate":
            return _product(*args)
        case "div":
            return _product(args[0], _power(args[1], Fraction(-1)))
        case "sqrt":
            return _power(args[0], HALF)
        case "pow" if node.args[1].value is not None:
            return _power(args[0], node.args[1].value)
        case "log" if (root := _as_root(args[0])) and root[1] != 1:
            return _scaled(_atom(apply("log", root[0])), root[1])
    call = node.with_args(tuple(map(_written, args)))
    function = FUNCTIONS.get(node.op)
    if function and function.is_internal and function.definition:
        return _polynomial(function.definition(call) or call)
    return _atom(call)


def _atom(base: Node, exponent: Fraction = Fraction(1)) -> Polynomial:
    return {frozenset({(base, exponent)}): Fraction(1)}


def _scaled(terms: Polynomial, scale: Fraction | int) -> Polynomial:
    return {monomial: coefficient * scale for monomial, coefficient in terms.items()}


def _sum(left: Polynomial, right: Polynomial) -> Polynomial:
    totals = {monomial: left.get(monomial, 0) + right.get(monomial, 0) for monomial in left | right}
    return {monomial: Fraction(total) for monomial, total in totals.items() if total}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    """A sum keeps its bracket, unless it is only multiplied by a number and a power of x."""

    def is_simple(terms: Polynomial) -> bool:
        return len(terms) < 2 and all(base == ARGUMENT for term in terms for base, _ in term)

    if not (is_simple(left) or is_simple(right)):
        left, right = (_atom(_written(x)) if len(x) > 1 else x for x in (left, right))
    total: Polynomial = {}
    for first, a in left.items():
        for second, b in right.items():
            powers = dict(first)
            for base, exponent in second:
                powers[base] = powers.get(base, 0) + exponent
            total = _sum(total, {frozenset(pair for pair in powers.items() if pair[1]): a * b})
    return total


def _as_root(terms: Polynomial) -> tuple[Node, Fraction] | None:
    """u and a, if this is uᵃ with |a| ≤ 1. Then log(uᵃ) = a log(u), and (uᵃ)ᵇ = uᵃᵇ."""
    match [([*monomial], coefficient) for monomial, coefficient in terms.items()]:
        case [([(base, exponent)], 1)] if abs(exponent) <= 1:
            return base, exponent
    return None


def _power(terms: Polynomial, exponent: Fraction) -> Polynomial:
    if not exponent:
        return {frozenset(): Fraction(1)}
    if len(terms) == 1 and exponent.denominator == 1 and abs(exponent) <= _LARGEST_EXACT_POWER:
        ((monomial, coefficient),) = terms.items()
        powers = frozenset((base, own * exponent) for base, own in monomial)
        return {powers: coefficient ** int(exponent)}
    base, own = _as_root(terms) or (_written(terms), Fraction(1))
    return _atom(base, own * exponent)


def _in_order(terms: Polynomial) -> list[tuple[list[tuple[Node, Fraction]], Fraction]]:
    """Constants go last in a sum, and the plainest factor first in a product."""

    def plainness(pair: tuple[Node, Fraction]) -> tuple[int, int]:
        return pair[0].length, pair[0].key

    listed = [(sorted(monomial, key=plainness), scale) for monomial, scale in terms.items()]
    return sorted(listed, key=lambda term: (not term[0], term[1] < 0))


def _total(products: list[tuple[Node, Fraction]]) -> Node:
    total = None
    for product, scale in products:
        top, bottom = number(abs(scale.numerator)), number(scale.denominator)
        term = top if product == ONE else product if top == ONE else mul(top, product)
        term = term if bottom == ONE else div(term, bottom)
        if total is None:
            total = neg(term) if scale < 0 else term
        else:
            total = sub(total, term) if scale < 0 else add(total, term)
    return total or ZERO


def _scalar_product(powers: list[tuple[Node, Fraction]]) -> Node:
    def raised(sign: int) -> list[Node]:
        wanted = ((base, sign * exponent) for base, exponent in powers if sign * exponent > 0)
        return [
            base if exponent == 1 else power(base, number(exponent)) for base, exponent in wanted
        ]

    return chain(div, chain(mul, *raised(1) or [ONE]), *raised(-1))


def _written(terms: Polynomial) -> Node:
    return _total([(_scalar_product(powers), scale) for powers, scale in _in_order(terms)])


def matrix_form(entry: Node, matrix: Node) -> Node | None:
    """h(A) by products, inverses, expm, logm and powers; None if h needs anything else."""
    if entry == ARGUMENT:
        return matrix
    products = []
    for powers, scale in _in_order(_polynomial(entry)):
        scalars = [pair for pair in powers if ARGUMENT not in walk(pair[0])]
        found = [_matrix_factor(*pair, matrix) for pair in powers if pair not in scalars]
        if None in found:
            return None
        product = chain(matmul, *[*filter(None, found)] or [eye(matrix.shape[0])])
        products.append((mul(_scalar_product(scalars), product) if scalars else product, scale))
    return _total(products) if products else mul(ZERO, matrix)


def gram_form(entry: Node, matrix: Node) -> Node | None:
    """U*diag(h(σ))*V' as X*k(X'*X), where h(σ) = σ k(σ²). None unless k is smooth at zero."""
    root = apply("sqrt", ARGUMENT)
    gram = matmul(adjoint(matrix), matrix)
    found = matrix_form(div(substitute(entry, {ARGUMENT: root}), root), gram)
    if found is None:
        return None
    for node in walk(found, {gram}):  # X'*X may be singular, so these need it shifted by c*I.
        if node.op in ("inv", "logm", "sqrtm", "powm") and not (
            node.args[0].op in ("add", "sub") and eye(gram.shape[0]) in walk(node, {gram})
        ):
            return None
    scalars, arrays = factors(found)
    return chain(matmul, *scalars, matrix, *arrays)


def _matrix_factor(base: Node, exponent: Fraction, matrix: Node) -> Node | None:
    """The matrix form of one power in a monomial; None if it has none."""
    if base.op in ("exp", "log"):
        inside = matrix_form(base.args[0], matrix)
        found = inside and apply(f"{base.op}m", inside)
    elif base.op == "pow" and base.args[1].value is not None:
        found = matrix_form(base, matrix)
    elif base.op == "pow" and ARGUMENT not in walk(base.args[1]):
        inside = matrix_form(base.args[0], matrix)
        found = inside and apply("powm", inside, base.args[1])
    elif base.op in ("argument", "add", "sub", "neg", "mul", "div"):
        found = matrix_form(base, matrix)
    else:
        return None
    if found is None:
        return None
    if exponent.denominator == 1 and abs(exponent) <= MAX_MATRIX_POWER:
        return matrix_power(found, int(exponent))
    return apply("sqrtm", found) if exponent == HALF else apply("powm", found, number(exponent))
