"""Find sigmoid, softplus, softmax and logsumexp where they are spelled out with exp and log.

Each rule returns an expression that is finite wherever the spelled-out one is, or else None.
"""

from collections.abc import Callable
from typing import NamedTuple

from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number, size_number
from matcalc.symbolic.expression.operators import add, div, filled, mul, neg, power, spread, sub
from matcalc.symbolic.functions.scalars.elementary import complement
from matcalc.symbolic.functions.table import FUNCTIONS, apply

_DEEPEST_PATTERN = 8  # Products nested deeper are left as typed, to bound the work.


def softmax(x: Node, axis: int | None) -> Node:
    """Softmax along `axis`, or for None over all entries of any array."""
    if x.ndim == 1 or axis is not None:
        return apply("softmax", x, axis=axis)
    if x.ndim > 2:
        return apply("exp", sub(x, apply("logsumexp", x)))
    return apply("unvec", apply("softmax", apply("vec", x)), *map(size_number, x.shape))


def _exponents(total: Node) -> tuple[Node, Node] | None:
    """a and b, if `total` is exp(a) + exp(b). A 1 among them is exp(0), and comes first."""
    if total.op != "add" or not all(term == ONE or term.op == "exp" for term in total.args):
        return None
    first, second = sorted(total.args, key=lambda term: term != ONE)
    return None if second == ONE else (ZERO if first == ONE else first.args[0], second.args[0])


def _summed_exponent(total: Node) -> tuple[Node, int | None] | None:
    """z and the axis, if `total` is the sum of exp(z), perhaps as a product with ones."""
    match total:
        case Node("sum", [Node("exp", [z])]):
            return z, total.detail
        case Node("matmul", [Node("exp", [z]), Node("ones", _, [_])]) if z.ndim == 2:
            return z, 1
        case Node("matmul", [Node("transpose", [Node("ones")]), Node("exp", [z])], ()):
            return z, None
    return None


def _repeated_sum(node: Node) -> tuple[Node, int | None] | None:
    """z and the axis, if `node` is the sum of exp(z) broadcast back to z: softmax's denominator."""
    match node:
        case Node("matmul", [Node("exp", [z]), Node("ones", _, [rows, columns])]):
            return (z, 1) if rows == columns and z.ndim == 2 else None
        case Node("transpose" | "matmul" | "einsum", [total, *_]) if node.ndim:
            found = _summed_exponent(total)
            return found if found and node == spread(total, found[0].shape, found[1]) else None
    return None if node.ndim else _summed_exponent(node)


def _with_factor(
    product: Node, factor: Node, replacement: Node, depth: int = _DEEPEST_PATTERN
) -> Node | None:
    """`product` with one of its entrywise factors replaced; None if it has no such factor."""
    if product == factor:
        return replacement
    if product.op == "neg" and depth:
        found = _with_factor(product.args[0], factor, replacement, depth - 1)
        return found and neg(found)
    for position in (0, 1) if product.op == "mul" and depth else ():
        if found := _with_factor(product.args[position], factor, replacement, depth - 1):
            other = product.args[1 - position]
            return mul(other, found) if position else mul(found, other)
    return None


def difference(a: Node, b: Node) -> Node:
    """a − b, without a zero that would be printed."""
    return a if b == ZERO else neg(b) if a == ZERO else sub(a, b)


def sigmoid_in_quotient(y: Node) -> Node | None:
    """exp(a)/(exp(a) + exp(b)) = sigmoid(a − b), also with a power on the denominator."""
    above, below = y.args
    total, degree = (below.args[0], below.args[1].value) if below.op == "pow" else (below, 1)
    if degree is None or degree < 1 or (exponents := _exponents(total)) is None:
        return None
    rest = total if degree == 2 else power(total, number(degree - 1))
    for own, other in (exponents, exponents[::-1]):
        share = apply("sigmoid", difference(own, other))
        if found := _with_factor(above, apply("exp", own), share):
            return found if degree == 1 else div(found, rest)
    if exponents[0] != ZERO:
        return None
    share = apply("sigmoid", neg(exponents[1]))
    share = share if degree == 1 else power(share, number(degree))
    return share if above == ONE else mul(above, share)


def sigmoid_in_power(y: Node) -> Node | None:
    """(1 + exp(z))⁻ᵖ = sigmoid(−z)ᵖ."""
    base, exponent = y.args[0], y.args[1].value
    if exponent is None or exponent >= 0:
        return None
    return sigmoid_in_quotient(div(ONE, power(base, number(-exponent))))


def softmax_in_quotient(y: Node) -> Node | None:
    """exp(z)/sum(exp(z)) = softmax(z)."""
    above, below = y.args
    if (found := _repeated_sum(below)) is None or not found[0].ndim:
        return None
    return _with_factor(above, apply("exp", found[0]), softmax(*found))


def without_shift(y: Node) -> Node | None:
    """softmax(z − max(z)) = softmax(z). Its code subtracts the maximum anyway."""
    if y.args[0].op != "sub":
        return None
    z, shift = y.args[0].args
    largest = apply("max", z, axis=y.detail) if z.shape == y.shape else None
    is_shift = largest and shift in (spread(largest, z.shape, y.detail), apply("max", z))
    return y.with_args((z,)) if is_shift else None


def logarithm_of_sum(total: Node) -> Node | None:
    """The logarithm of a sum of exponentials; None for anything else."""
    if found := _summed_exponent(total):
        return apply("logsumexp", found[0], axis=found[1])
    if (exponents := _exponents(total)) is None:
        return None
    first, second = exponents
    return apply("softplus", second) if first == ZERO else apply("logaddexp", first, second)


class LogForm(NamedTuple):
    """A value as exp(logarithm) .* rest. None stands for a part that is not there."""

    logarithm: Node | None
    rest: Node | None


def _exponential_part(x: Node) -> LogForm | None:
    """The `LogForm` of a factor whose logarithm has a stable form, as exp and sigmoid do."""
    x = complement("sigmoid")(x) or x
    if x.op in FUNCTIONS and (own := FUNCTIONS[x.op].logarithm):
        return LogForm(own(x), None)
    found = logarithm_of_sum(x)
    return LogForm(found, None) if found else None


def logarithm(y: Node, part: Callable[[Node], LogForm | None] = _exponential_part) -> Node | None:
    """log(exp(a) .* r) = a + log(r), where `part` finds the factors that have the form exp(a)."""
    exponent, rest = _log_form(y.args[0], part, _DEEPEST_PATTERN)
    if exponent is None:
        return None
    return filled(exponent if rest is None else add(exponent, apply("log", rest)), y)


def _is_sign(rest: Node | None) -> bool:
    """Whether the `rest` of a `LogForm` is only a sign, and so cannot overflow."""
    if rest is None or rest == ONE or rest.op in ("_det_sign", "_gamma_sign"):
        return True
    if rest.op in ("sqrt", "pow", "abs"):
        return _is_sign(rest.args[0])
    return rest.op in ("mul", "div") and all(map(_is_sign, rest.args))


def _log_form(x: Node, part: Callable[[Node], LogForm | None], depth: int) -> LogForm:
    """x as exp(a) .* r, with the factors that `part` finds collected in a."""
    if x.is_complex:  # log(exp(z)) is not z, and |exp(z)| is not exp(z).
        return LogForm(None, x)
    if found := part(x):
        return found
    if not depth or x.op not in ("mul", "div", "sqrt", "pow", "abs"):
        return LogForm(None, x)
    first, rest = _log_form(x.args[0], part, depth - 1)
    if x.op in ("mul", "div"):
        second, other = _log_form(x.args[1], part, depth - 1)
        # In (r .* exp(a)) .* (s .* exp(b)), r .* s could overflow though the whole does not.
        if (first is None and second is None) or not (_is_sign(rest) or _is_sign(other)):
            return LogForm(None, x)
        if x.op == "mul":
            exponent = add(first, second) if first and second else first or second
            return LogForm(exponent, mul(rest, other) if rest and other else rest or other)
        exponent = difference(first or ZERO, second or ZERO)
        return LogForm(exponent, div(rest or ONE, other) if other else rest)
    # log(uᵖ) = p*log(u) is NaN at u = p = 0, so p must be a nonzero constant.
    if first is None or (x.op == "pow" and not x.args[1].value):
        return LogForm(None, x)
    if x.op == "pow":
        return LogForm(mul(x.args[1], first), rest and power(rest, x.args[1]))
    return LogForm(div(first, number(2)) if x.op == "sqrt" else first, rest and apply(x.op, rest))
