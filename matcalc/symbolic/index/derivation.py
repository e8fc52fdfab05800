"""The shortest form of a derivative or of any expression: through index form and back."""

from fractions import Fraction
from typing import NamedTuple

from matcalc.symbolic.calculus.differential import Change, differentials
from matcalc.symbolic.calculus.rewriting import polished, printable, recognised
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, kind_of, rewritten, walk
from matcalc.symbolic.functions.arrays.blocks import in_line
from matcalc.symbolic.functions.arrays.slices import selected, sliced
from matcalc.symbolic.functions.complex_numbers import conj, real
from matcalc.symbolic.index.algebra import contract
from matcalc.symbolic.index.atoms import stacking
from matcalc.symbolic.index.linear import coefficient
from matcalc.symbolic.index.lowering import Lowering
from matcalc.symbolic.index.raising import raised
from matcalc.symbolic.index.shortening import Shortener, opened
from matcalc.symbolic.index.tensors import (
    Atom,
    Tensor,
    add,
    constant,
    moved,
    scaled,
    transposed,
    whole,
)

_LONGEST_LIST = 4  # The most entries along an axis for a result to be listed entry by entry.
_LONGEST_LISTED = 300  # In nodes. It bounds the work, as each entry is simplified separately.


class Derivation(NamedTuple):
    """A derivative, and the intermediate results that `explain` shows."""

    stable: Node  # The expression, with spelled-out sigmoids and the like recognised.
    changes: dict[Node, Change]
    result: Node


def derive(root: Node, variable: Symbol, dx: Symbol) -> Derivation:
    """The derivative, with the axes of `root` and then those of `variable`."""
    stable, x = recognised(root), nodes.symbol(variable)
    changes = differentials(stable, {x: nodes.symbol(dx)})
    if stable in changes and not stable.is_complex and any(node.is_complex for node in changes):
        dz = dx._replace(kind=dx.kind if dx.is_complex else kind_of(dx.shape), is_complex=True)
        change = differentials(stable, {x: nodes.symbol(dz)})[stable].node
        return Derivation(stable, changes, _real_slope(stable, change, dz, variable))
    change = changes[stable].node if stable in changes else nodes.zeros(*root.shape)
    return Derivation(stable, changes, slope(stable, change, dx))


def shortest_derivative(root: Node, variable: Symbol) -> Node:
    """The result of `derive` alone. Its dx has a name that no symbol can have."""
    return derive(root, variable, variable._replace(name="<change>")).result


def with_derivatives_taken(root: Node) -> Node:
    """The expression with each "derivative" node replaced by that derivative's shortest form."""

    def shortest(node: Node) -> Node | None:
        return shortest_derivative(node.args[0], node.detail) if node.op == "derivative" else None

    return rewritten(root, shortest)


def slope(root: Node, change: Node, dx: Symbol) -> Node:
    """The coefficient of `dx` in `change`, which is a differential of `root` or a term of it."""
    lowering = Lowering()
    lowering(root)
    tensor = _symmetrised(coefficient(lowering(printable(change)), _atom(dx)), dx)
    return _shortest(tensor, lowering.spellings, root.row and not dx.shape)


def _real_slope(root: Node, change: Node, dz: Symbol, variable: Symbol) -> Node:
    """The gradient G of a real f that is computed through complex values.

    Since df = (conj(G)·dz + G·conj(dz))/2, G is twice the coefficient of conj(dz). For a Hermitian
    variable, conj(dz) is the transpose of dz. For a real variable, the gradient is G's real part.
    """
    step, is_hermitian = nodes.symbol(dz), variable.kind == "hermitian"
    given = {step: constant(0, dz.shape), conj(step): whole(_atom(dz))}
    lowering = Lowering(given={} if is_hermitian else given)
    lowering(root)
    tensor = coefficient(lowering(printable(real(change))), _atom(dz))
    tensor = transposed(tensor) if is_hermitian else scaled(_symmetrised(tensor, variable), 2)
    result = _shortest(tensor, lowering.spellings, root.row and not dz.shape)
    return result if variable.is_complex else polished(real(result))


def _atom(dx: Symbol) -> Atom:
    return Lowering()(nodes.symbol(dx)).terms[0].factors[0].atom


def _symmetrised(tensor: Tensor, variable: Symbol) -> Tensor:
    if not variable.symmetric:
        return tensor
    swapped = (*tensor.axes[:-2], *tensor.axes[:-3:-1])
    return scaled(add(tensor, moved(tensor, swapped, tensor.shape)), Fraction(1, 2))


def directional(root: Node, variable: Symbol, direction: Node) -> Node:
    """The derivative of `root` as `variable` moves along `direction`."""
    lowering = Lowering()
    stable = recognised(root)
    lowering(stable)
    change = differentials(stable, {nodes.symbol(variable): direction}).get(stable)
    tensor = lowering(printable(change.node)) if change else constant(0, root.shape)
    return _shortest(tensor, lowering.spellings, root.row)


def _shortest(tensor: Tensor, spellings: dict[Tensor, Node], row: bool) -> Node:
    node = raised(Shortener()(tensor), spellings, row)
    if listed := _entry_by_entry(node):
        return listed
    # A `shown_as` rewrite may have replaced the only part of an einsum that had no matrix form.
    einsums = [part for part in walk(node) if part.op == "einsum" or part.op.endswith("_frechet")]
    if any(max(x.ndim for x in (part, *part.args)) <= 2 for part in einsums):
        simple = simplified(simplified(node))  # The first pass brings its operands to matrix form.
        return simple if all(part.op != "einsum" for part in walk(simple)) else node
    return node


def _entry_by_entry(node: Node) -> Node | None:
    """Write a small array built from unit vectors as a list of entries: [2*x(1); x(2)]."""
    sizes = [size for size in node.shape if isinstance(size, int) and size <= _LONGEST_LIST]
    if not 0 < len(sizes) == node.ndim <= 2 or node.row or node.length > _LONGEST_LISTED:
        return None
    if all(selected(part) is None for part in walk(node)):
        return None

    def entry(*position: int) -> Node:
        return simplified(_entry(node, position))

    if node.ndim == 1:
        listed = in_line(0, *map(entry, range(sizes[0])))
    else:
        rows = (in_line(1, *(entry(i, j) for j in range(sizes[1]))) for i in range(sizes[0]))
        listed = in_line(0, *rows)
    is_plain = all(selected(part) is None for part in walk(listed))
    return listed if is_plain and listed.shape == node.shape else None


def _entry(x: Node, position: tuple[int, ...]) -> Node:
    """One entry of x. The subscript moves inside sums and products, so unit vectors simplify."""
    if x.op not in ("add", "sub", "neg", "mul") or not x.ndim:
        return sliced(x, position)
    return Node(x.op, tuple(_entry(arg, position[x.ndim - arg.ndim :]) for arg in x.args))


def simplified(root: Node) -> Node:
    """The shortest equal expression found."""
    shorten = Shortener()
    lowering = Lowering(tidy=shorten)
    stable = recognised(root)
    shortened = raised(shorten(lowering(stable)), {}, root.row)
    return min(polished(stable), shortened, key=lambda node: node.length)


def multiplied_out(root: Node, variable: Symbol) -> Node:
    """The expression with each bracket that holds the variable opened, so that inverses cancel."""
    lowering = Lowering()
    return raised(opened(lowering(root), _atom(variable)), lowering.spellings, root.row)


def tidied(root: Node) -> Node:
    """The expression lightly simplified: like terms are collected, but nothing is factored."""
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
