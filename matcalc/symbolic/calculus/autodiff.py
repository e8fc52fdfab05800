"""Forward and reverse mode on the formula as typed: the derivatives that kernels compute.

A differential is linear in dx, so it is a graph whose edges are linear maps. Forward mode carries
a direction along the edges, and reverse mode carries an adjoint back through their transposes.
To get a whole Jacobian, the identity is carried, with its extra axes as a batch at the end.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from matcalc.errors import FormulaError
from matcalc.symbolic.calculus.differential import differentials
from matcalc.symbolic.calculus.rewriting import computable, for_kernel
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import TWO, Node, Symbol, rewritten, substitute, walk, zeros
from matcalc.symbolic.expression.operators import add, div, transpose
from matcalc.symbolic.expression.primitives import (
    Labels,
    contract,
    merge_axes,
    split_axis,
    subscripts_of,
    trailing,
)
from matcalc.symbolic.expression.sizes import Shape, entry_count
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.functions.complex_numbers import adjoint, conj, is_holomorphic, real
from matcalc.symbolic.functions.table import linear_definition

DERIVED = "derived"
"""The `detail` of a sum made by differentiation. A plan may regroup it, unlike the user's sums."""

MAX_OPERATIONS = 100_000  # In one differential.
_DERIVATIVES = ("derivative", "gradients")
_FIRST_BATCH_LABEL = 1000  # Beyond those of any contraction.


def derivative(root: Node, variable: Symbol) -> Node:
    """The derivative, with the axes of `root` and then the variable's, to be expanded later."""
    if variable.is_complex and (root.is_complex or root.ndim):
        _require_holomorphic(root, variable)
    row = root.row and not variable.shape
    return Node("derivative", (root,), root.shape + variable.shape, row, variable)


def _require_holomorphic(root: Node, variable: Symbol) -> None:
    moving = {nodes.symbol(variable)}
    for node in walk(root):
        if not moving.isdisjoint(node.args):
            moving.add(node)
            if not is_holomorphic(node) or node.op in _DERIVATIVES or variable.self_adjoint:
                raise FormulaError(
                    f"This has no Jacobian or Hessian by the complex {variable.name}, since "
                    f"{brief(node)} is not holomorphic in it. Use grad, vjp or hvp, or declare "
                    "its real and imaginary parts."
                )


def directional(root: Node, variable: Symbol, direction: Node) -> Node:
    """The derivative as the variable moves along `direction`, to be expanded later."""
    return Node("derivative", (root, direction), root.shape, root.row, variable)


def gradients(root: Node, variables: Sequence[Symbol]) -> list[Node]:
    """The gradients of a scalar by several variables, which share one backward pass."""
    shared = Node("gradients", (root,), detail=tuple(variables))
    return [Node("result", (shared,), x.shape, detail=x) for x in variables]


def at(root: Node, variable: Symbol, value: Node) -> Node:
    """`root` with `value` for a variable, once the derivatives by that variable are taken."""
    return Node("at", (root, value), root.shape, root.row, variable)


def expanded(program: Node, sizes: Mapping[str, int]) -> Node:
    """The program with its derivatives taken, in the mode that suits these sizes."""
    program = rewritten(for_kernel(program), _for_higher_orders)
    return computable(rewritten(program, lambda node: _expansion(node, sizes)))


def _for_higher_orders(node: Node) -> Node | None:
    """A second or higher derivative, with the conventions at kinks that suit it."""

    def convention(part: Node) -> Node | None:
        rule = FUNCTIONS[part.op].for_higher_orders if part.op in FUNCTIONS else None
        return rule(part) if rule else None

    if node.op not in _DERIVATIVES or all(x.op not in _DERIVATIVES for x in walk(node.args[0])):
        return None
    changed = rewritten(node, convention)
    return None if changed == node else changed


def _expansion(node: Node, sizes: Mapping[str, int]) -> Node | None:
    match node.op:
        case "derivative":
            return _derivative(node, sizes)
        case "gradients":
            linear_map, tangents = _linearised(node.args[0], node.detail)
            adjoints = linear_map.backward(nodes.ONE) if linear_map else {}
            found = (_gradient(adjoints.get(dx) or zeros(*dx.shape), dx) for dx in tangents)
            return Node("results", tuple(found), detail=node.detail)
        case "result":
            return node.args[0].args[node.args[0].detail.index(node.detail)]
        case "at":
            return substitute(node.args[0], {nodes.symbol(node.detail): node.args[1]})
    return None


def _linearised(root: Node, variables: Sequence[Symbol]) -> tuple["_LinearMap | None", list[Node]]:
    """The differential as a linear map of the variables' tangents, and those tangents.

    The map is None if `root` does not depend on the variables.
    """
    tangents = [Node("tangent", shape=x.shape, detail=x) for x in variables]
    moves = {
        nodes.symbol(x): div(add(dx, adjoint(dx)), TWO) if x.self_adjoint else dx
        for x, dx in zip(variables, tangents, strict=True)
    }
    change = differentials(root, moves).get(root)
    holds_tangent = change and not set(tangents).isdisjoint(walk(change.node))
    return (_LinearMap(change.node, tangents) if change and holds_tangent else None), tangents


def _derivative(node: Node, sizes: Mapping[str, int]) -> Node:
    (root, *direction), variable = node.args, node.detail
    linear_map, (dx,) = _linearised(root, [variable])
    if linear_map is None:
        result = zeros(*node.shape)
    elif direction:
        result = linear_map.forward(dx, direction[0])
    elif _suits_forward_mode(root, variable, sizes):
        result = linear_map.forward(dx, _identity(dx.shape))
    else:
        result = _gradient(linear_map.backward(_identity(root.shape))[dx], dx)
        # Reverse mode gives the variable's axes first, and a Jacobian has them last.
        order = (*range(root.ndim, node.ndim), *range(root.ndim))
        result = _relabelled(result, order, tuple(range(node.ndim)), node.shape)
    return transpose(result) if node.row else result


def _gradient(pulled_back: Node, dx: Node) -> Node:
    """Convert the adjoint a, where df = Re Σ a·dx, to the gradient G: df = Re Σ conj(G)·dx."""
    return conj(pulled_back) if dx.is_complex else real(pulled_back)


def _suits_forward_mode(root: Node, variable: Symbol, sizes: Mapping[str, int]) -> bool:
    """Whether forward mode needs fewer directions. As in JAX, a Hessian is forward over reverse."""
    if root.is_complex or variable.is_complex:  # An adjoint sees only the real part of a change.
        return root.is_complex
    inputs, outputs = (entry_count(shape, sizes) for shape in (variable.shape, root.shape))
    if inputs == outputs:
        # Only differentiation has made `contract` nodes so far, so one marks a second derivative.
        return any(node.op == "contract" for node in walk(root))
    return inputs < outputs


def _identity(shape: Shape) -> Node:
    return contract([*range(len(shape))] * 2, shape * 2) if shape else nodes.ONE


def _relabelled(x: Node, labels: Labels, output: Labels, shape: Shape) -> Node:
    """`x` with its axes permuted, summed or broadcast, from `labels` to `output`."""
    return x if labels == output and not x.row else contract(output, shape, (x, labels))


class _Edge(NamedTuple):
    """How a change in `source` adds to the change in `target`, where it is operand `position`."""

    source: Node
    target: Node
    position: int
    is_call: bool = False  # Whether the map is the `carry` rule of the target's function.

    @property
    def is_subtracted(self) -> bool:
        return (self.target.op, self.position) in (("neg", 0), ("sub", 1))

    def carry(self, change: Node, forwards: bool) -> Node:
        """Apply the map, or else its transpose, to the leading axes of `change`."""
        start, end = (self.source, self.target) if forwards else (self.target, self.source)
        extra = change.shape[start.ndim :]
        batch = tuple(range(_FIRST_BATCH_LABEL, _FIRST_BATCH_LABEL + len(extra)))
        node, shape = self.target, end.shape + extra
        if self.is_call:
            carry = FUNCTIONS[node.op].carry
            assert carry
            return carry(node, change, forwards)
        if node.op in ("merge", "split"):
            if (node.op == "merge") == forwards:
                return merge_axes(change, node.detail)
            return split_axis(change, node.detail, *end.shape[node.detail : node.detail + 2])
        if subscripts := subscripts_of(node):
            others = list(zip(node.args, subscripts.inputs, strict=True))
            _, own = others.pop(self.position)
            before, after = (own, subscripts.output) if forwards else (subscripts.output, own)
            return contract(after + batch, shape, (change, before + batch), *others)
        narrow, wide = trailing(self.source, node) + batch, trailing(node, node) + batch
        if forwards:
            return self._entrywise(_relabelled(change, narrow, wide, shape), wide)
        return _relabelled(self._entrywise(change, wide), wide, narrow, shape)

    def _entrywise(self, change: Node, labels: Labels) -> Node:
        """Divide or gate `change` as the target does. Both maps are their own transposes."""
        if self.target.op not in ("div", "gate"):
            return change
        other = self.target.args[1 - self.position]
        other = _relabelled(other, trailing(other, self.target), labels, change.shape)
        operands = (other, change) if self.position else (change, other)
        return Node(self.target.op, operands, change.shape)


class _LinearMap:
    """The edges from the tangents to the differential, by target, in the order of evaluation."""

    def __init__(self, differential: Node, tangents: Collection[Node]) -> None:
        self._differential = differential
        self._edges: dict[Node, list[_Edge]] = {dx: [] for dx in tangents}
        self._seen = set(tangents)
        self._add_edges(differential)
        if len(self._seen) > MAX_OPERATIONS:
            raise FormulaError(
                f"This derivative takes more than {MAX_OPERATIONS:,} operations. Split the "
                "formula into parts, or take a lower derivative."
            )

    def _add_edges(self, root: Node) -> None:
        for node in walk(root, self._seen):
            self._seen.add(node)
            moving = [k for k, arg in enumerate(node.args) if arg in self._edges]
            if moving == [0] and node.op in FUNCTIONS and FUNCTIONS[node.op].carry:
                self._edges.setdefault(node, [_Edge(node.args[0], node, 0, is_call=True)])
            elif moving and node.op in FUNCTIONS:
                definition = linear_definition(node)
                self._add_edges(definition)
                self._edges.setdefault(node, [_Edge(definition, node, 0)])
            elif moving:
                self._edges.setdefault(node, [_Edge(node.args[k], node, k) for k in moving])

    def forward(self, dx: Node, direction: Node) -> Node:
        """The change in the result, where `dx` is the only tangent."""
        changes = {dx: direction}
        for node, edges in list(self._edges.items())[1:]:
            changes[node] = _total([(e, e.carry(changes[e.source], True)) for e in edges])
        return changes[self._differential]

    def backward(self, seed: Node) -> dict[Node, Node]:
        """The adjoint of each part of the differential, among them the tangents that it holds."""
        adjoints = {self._differential: seed}
        arriving: dict[Node, list[tuple[_Edge, Node]]] = defaultdict(list)
        for node, edges in reversed(self._edges.items()):
            if node in arriving:
                total = _total(arriving.pop(node))
                adjoints[node] = total if node.is_complex else real(total)
            for edge in edges:
                arriving[edge.source].append((edge, edge.carry(adjoints[node], False)))
        return adjoints


def _total(parts: list[tuple[_Edge, Node]]) -> Node:
    """Add up what the edges carry, each with its sign."""
    (edge, total), *rest = parts
    total = Node("neg", (total,), total.shape) if edge.is_subtracted else total
    for edge, part in rest:
        op = "sub" if edge.is_subtracted else "add"
        total = Node(op, (total, part), total.shape, detail=DERIVED)
    return total
