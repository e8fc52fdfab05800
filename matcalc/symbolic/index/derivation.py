"""The shortest form of a derivative or of any expression: through index form and back."""

from fractions import Fraction
from typing import NamedTuple

from matcalc.symbolic.calculus.differential import Change, differentials
from matcalc.symbolic.calculus.rewriting import printable, recognised
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, walk
from matcalc.symbolic.index.algebra import contract
from matcalc.symbolic.index.atoms import stacking
from matcalc.symbolic.index.linear import coefficient
from matcalc.symbolic.index.lowering import Lowering
from matcalc.symbolic.index.raising import raised
from matcalc.symbolic.index.shortening import Shortener
from matcalc.symbolic.index.tensors import Tensor, add, constant, moved, scaled


class Derivation(NamedTuple):
    """A derivative and the way to it."""

    stable: Node  # The expression, with spelled-out sigmoids and the like recognised.
    changes: dict[Node, Change]
    result: Node


def derive(root: Node, variable: Symbol, dx: Symbol) -> Derivation:
    """The derivative, with the axes of `root` and then those of `variable`."""
    lowering = Lowering()
    stable = recognised(root)
    lowering(stable)
    changes = differentials(stable, {nodes.symbol(variable): nodes.symbol(dx)})
    tensor = constant(0, root.shape + variable.shape)
    if stable in changes:
        (dx_factor,) = lowering(nodes.symbol(dx)).terms[0].factors
        tensor = coefficient(lowering(printable(changes[stable].node)), dx_factor.atom)
    if variable.symmetric:
        swapped = (*range(root.ndim), root.ndim + 1, root.ndim)
        tensor = scaled(add(tensor, moved(tensor, swapped, tensor.shape)), Fraction(1, 2))
    result = raised(Shortener()(tensor), lowering.spellings, root.row and not variable.shape)
    return Derivation(stable, changes, result)


def directional(root: Node, variable: Symbol, direction: Node) -> Node:
    """The derivative of `root` as `variable` moves along `direction`."""
    lowering = Lowering()
    stable = recognised(root)
    lowering(stable)
    change = differentials(stable, {nodes.symbol(variable): direction}).get(stable)
    tensor = lowering(printable(change.node)) if change else constant(0, root.shape)
    return raised(Shortener()(tensor), lowering.spellings, root.row)


def simplified(root: Node) -> Node:
    """The shortest equal expression found."""
    shorten = Shortener()
    lowering = Lowering(tidy=shorten)
    stable = recognised(root)
    return min(
        stable, raised(shorten(lowering(stable)), {}, root.row), key=lambda node: node.length
    )


def tidied(root: Node) -> Node:
    """The expression without its redundancies, but otherwise arranged as it is."""
    lowering, root = Lowering(), printable(root)
    tidy = raised(lowering(root), lowering.spellings, root.row)
    return min(root, tidy, key=lambda node: node.length)


def flattened(root: Node, rows: int) -> Node | None:
    """A matrix with `vec` applied to the first `rows` axes of `root` and to the others.

    None if that matrix too can only be written in index notation.
    """
    lowering = Lowering()
    tensor = lowering(root)
    operands: list[tuple[Tensor, tuple]] = []
    output: list[object] = []
    for side, axes in (("rows", tensor.axes[:rows]), ("columns", tensor.axes[rows:])):
        if len(axes) == 2:
            operands.append((stacking(*(root.shape[axis] for axis in axes)), (side, *axes)))
        output += [side] if len(axes) == 2 else axes
    terms = [
        contract(output, (Tensor(tensor.shape, (term,)), tensor.axes), *operands)
        for term in Shortener().in_matrix_form(tensor).terms
    ]
    if not terms:
        return None
    result = raised(add(*terms), lowering.spellings)
    return None if any(node.op == "einsum" for node in walk(result)) else result
