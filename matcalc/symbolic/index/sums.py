"""Write out a sum of terms as a textbook would: signs, order, coefficients and fractions."""

import sys
from fractions import Fraction
from typing import NamedTuple

from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number
from matcalc.symbolic.expression.operators import add, chain, div, matmul, mul, neg, sub
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.expression.text import number_text
from matcalc.symbolic.index.pieces import above_and_below, reading_order
from matcalc.symbolic.index.tensors import Rational

_LARGEST_DENOMINATOR = 64  # A coefficient with larger parts is a decimal, if it has a finite one.


class Summand(NamedTuple):
    """A coefficient times scalar powers times an array. `weight` is its length in symbols."""

    coefficient: Fraction
    scalars: list[tuple[Node, Rational]]
    body: Node | None
    weight: float


def sum_node(summands: list[Summand], shape: Shape, broadcast: bool = False) -> Node:
    """The sum, which has the full shape unless `broadcast` lets a scalar or row stand for it."""
    if not summands:
        square = len(shape) == 2 and shape[0] == shape[1]
        filler = nodes.eye(shape[0]) if square else nodes.ones(*shape)
        return ZERO if broadcast or not shape else mul(ZERO, filler)
    bodies = [summand.body for summand in summands]
    if shape and not broadcast and all(body is None or body.ndim < len(shape) for body in bodies):
        summands = [*summands[:-1], _filled(summands[-1], shape)]
    elif len(shape) == 2 and not broadcast:
        # Write out the ones: a row added to a matrix looks like a mistake, and I − 1 like I − I.
        has_identity = any(body and body.op == "eye" for body in bodies)
        summands = [_filled(s, shape) if s.body or has_identity else s for s in summands]
    # Terms with one coefficient share its denominator: (A + A')/2.
    sizes = {abs(summand.coefficient) for summand in summands}
    shared = sizes.pop().denominator if len(sizes) == 1 < len(summands) else 1
    shared = shared if shared <= _LARGEST_DENOMINATOR else 1
    written = [
        (summand.coefficient < 0, -_sort_weight(summand), _unsigned_node(summand, shared))
        for summand in summands
    ]
    written.sort(key=lambda entry: (*entry[:2], reading_order(entry[2])))
    (negative, _, total), *rest = written
    total = neg(total) if negative else total
    for negative, _, node in rest:
        total = sub(total, node) if negative else add(total, node)
    return total if shared == 1 else div(total, number(shared))


def _sort_weight(summand: Summand) -> float:
    """Sort weight. Longer terms go first, and a scaled identity loses ties: X'*X + lam*I."""
    is_identity = summand.body is not None and summand.body.op == "eye"
    return round(summand.weight) - 0.5 * (is_identity and bool(summand.scalars))


def _filled(summand: Summand, shape: Shape) -> Summand:
    """The summand with the ones that broadcasting would supply."""
    if summand.body is None:
        return summand._replace(body=nodes.ones(*shape))
    if summand.body.ndim < len(shape):
        return summand._replace(body=matmul(nodes.ones(shape[0]), summand.body))
    return summand


def _readable(size: Fraction) -> Fraction:
    """A coefficient, rounded to float64 if that is shorter to write than the exact quotient.

    The product of two long decimals, such as 0.7978845608028654*0.044715, is the usual case.
    """
    if size.denominator == 1 or not sys.float_info.min < size < sys.float_info.max:
        return size
    quotient = "/".join(number_text(Fraction(part)) for part in size.as_integer_ratio())
    decimal = repr(float(size))
    return Fraction(decimal) if len(quotient) > len(decimal) else size


def _unsigned_node(summand: Summand, scale: int) -> Node:
    """Write `scale` times a summand, without its sign."""
    size = _readable(abs(summand.coefficient) * scale)
    above, below = above_and_below(summand.scalars)
    decimal = size.denominator > _LARGEST_DENOMINATOR or size.numerator > _LARGEST_DENOMINATOR
    if (decimal or not (above or below or summand.body)) and "/" not in number_text(size):
        top, bottom = size, 1
    else:
        top, bottom = Fraction(size.numerator), size.denominator
    above = [number(top)] * (top != 1) + above + ([summand.body] if summand.body else [])
    below = [number(bottom)] * (bottom != 1) + below
    product = chain(mul, *(above or [ONE]))
    return div(product, chain(mul, *below)) if below else product
