"""Building blocks for printing products. Each keeps its transpose, so (A*B)' prints as B'*A'."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple, TypeAlias

from matcalc.symbolic.expression.nodes import ONE, Node, number
from matcalc.symbolic.expression.operators import (
    MAX_MATRIX_POWER,
    chain,
    div,
    flipped,
    matmul,
    matrix_power,
    mul,
    power,
)
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.functions import apply
from matcalc.symbolic.index.tensors import Rational

_LONGEST_SORTED_BY_TEXT = 24  # In nodes. Printing longer factors just to sort them would be slow.


class Piece(NamedTuple):
    """An array and its transpose, each as it is best written."""

    node: Node
    flipped: Node

    def turned(self) -> "Piece":
        return Piece(self.flipped, self.node)


Chain: TypeAlias = tuple[Piece, ...]  # A matrix product, from left to right.
Bundle: TypeAlias = list[tuple[Chain, Rational]]  # An elementwise product of powers.


def piece_of(node: Node, symmetric: bool = False) -> Piece:
    return Piece(node, node if symmetric or node.ndim > 2 else flipped(node))


def shorter_piece(node: Node, turned: Node, margin: int = 3) -> Piece:
    """The piece for a matrix written as `node`, whose transpose is written as `turned`.

    Either is replaced by the transpose of the other if that one is at least `margin` nodes shorter.
    """
    return Piece(
        flipped(turned) if turned.length + margin <= node.length else node,
        flipped(node) if node.length + margin <= turned.length else turned,
    )


def turned_chain(links: Chain) -> Chain:
    return tuple(link.turned() for link in reversed(links))


def turned_bundle(bundle: Bundle) -> Bundle:
    return [(turned_chain(links), exponent) for links, exponent in bundle]


def chain_node(links: Chain) -> Node:
    """The product, with X*X written X^2."""
    runs = [(node, len(list(run))) for node, run in groupby(link.node for link in links)]
    return chain(matmul, *(_repeated(node, count) for node, count in runs))


def _repeated(node: Node, count: int) -> Node:
    if count == 1:
        return node
    if node.op == "transpose":
        return flipped(_repeated(node.args[0], count))
    if count > MAX_MATRIX_POWER:
        return matmul(_repeated(node, count - 1), node)
    return matrix_power(node, count)


def chain_length(links: Chain) -> int:
    return sum(link.node.length + 1 for link in links)


def merged(bundle: Bundle) -> Bundle:
    """Combine equal factors by adding their exponents."""
    powers: dict[Chain, Rational] = {}
    for links, exponent in bundle:
        powers[links] = powers.get(links, 0) + exponent
    return list(powers.items())


def as_chain(bundle: Bundle) -> Chain:
    """An elementwise product as a chain, so that it can be a factor of a matrix product."""
    bundle = merged(bundle)
    if len(bundle) == 1 and bundle[0][1] == 1:
        return bundle[0][0]
    node = bundle_node(bundle)
    if node.ndim != 2:
        return (piece_of(node),)
    return (shorter_piece(node, bundle_node(turned_bundle(bundle)), margin=2),)


def bundle_node(bundle: Bundle) -> Node:
    above, below = above_and_below((chain_node(links), exponent) for links, exponent in bundle)
    product = chain(mul, *(above or [ONE]))
    return div(product, chain(mul, *below)) if below else product


def above_and_below(powers: Iterable[tuple[Node, Rational]]) -> tuple[list[Node], list[Node]]:
    """The factors of a fraction's numerator and denominator, each with the short ones first."""
    ordered = sorted(powers, key=lambda pair: reading_order(pair[0]))
    above = [_power(node, exponent) for node, exponent in ordered if exponent > 0]
    return above, [_power(node, -exponent) for node, exponent in ordered if exponent < 0]


def reading_order(node: Node) -> tuple[int, str]:
    """A sort key that depends only on how the node is written."""
    return node.length, to_text(node) if node.length <= _LONGEST_SORTED_BY_TEXT else ""


def _power(base: Node, exponent: Rational) -> Node:
    if base.op == "pow" and base.args[0].op == "norm" and base.args[1] == number(2):
        base, exponent = base.args[0], 2 * exponent
    if exponent == Fraction(1, 2):
        return apply("sqrt", base)
    return base if exponent == 1 else power(base, number(exponent))
