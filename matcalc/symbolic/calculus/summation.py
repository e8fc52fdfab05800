"""Turn sums over an index into array operations, innermost first."""

from matcalc.symbolic.calculus.batching import BATCH, Batch
from matcalc.symbolic.calculus.rewriting import recognised
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.indices import Binder, Subscript, free_indices, pick
from matcalc.symbolic.expression.nodes import ONE, TWO, ZERO, Node, rewritten, size_number, walk
from matcalc.symbolic.expression.operators import add, column, flipped, matmul, mul, power, sub
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.arrays.slices import sliced_along
from matcalc.symbolic.functions.complex_numbers import squared_modulus


def without_indices(root: Node) -> Node:
    """The same expression in matrix notation, or else in terms of einsum."""
    return rewritten(root, lambda node: _vectorised(node) if node.op == "over" else None)


def _vectorised(node: Node) -> Node:
    (body, *masks), binder = node.args, node.detail
    is_sum = binder.operation == "sum"
    batch = _IndexBatch(binder)
    body = _with_scalars_outside(body)
    if is_sum and (total := _triangular_sum(batch, body, masks)):
        return total
    for mask in masks:
        body = apply("where", mask, _guarded(body, mask), ZERO if is_sum else ONE)
    if binder.operation == "array":
        return batch.stack(body)
    total = batch.total(body) if is_sum else apply(binder.operation, batch.stack(body), axis=0)
    return flipped(total) if node.row else total


def _with_scalars_outside(body: Node) -> Node:
    """Write yᵢw'xᵢ as yᵢ(w'xᵢ), so that the stack of all yᵢw is never formed."""
    free = free_indices(body)
    scales = {node for node in walk(body) if not node.ndim and free[node]}

    def pulled(node: Node) -> Node | None:
        is_contraction = node.op == "matmul" and not node.args[1].row
        for side, factor in enumerate(node.args) if is_contraction else ():
            if factor.op == "mul" and factor.args[0] in scales:
                scale, rest = factor.args
                operands = (node.args[0], rest) if side else (rest, node.args[1])
                return mul(scale, matmul(*operands))
        if node.args and not node.ndim and any(arg in scales for arg in node.args):
            scales.add(node)
        return None

    return rewritten(body, pulled)


class _IndexBatch(Batch):
    """The values that an expression takes as one index runs over its range."""

    def __init__(self, binder: Binder) -> None:
        super().__init__(binder.length, {})
        (self.name,) = binder.names
        self._first = binder.first

    def stack_of(self, node: Node) -> Node | None:
        if node.op == "index" and node.detail == self.name:
            counting = apply("cumsum", nodes.ones(self.size))
            if self._first in (0, 1):
                return counting if self._first else sub(counting, ONE)
            return add(counting, size_number(self._first - 1))
        if node.op != "pick":
            return super().stack_of(node)
        (source,) = node.args
        own = [axis for axis, at in enumerate(node.detail) if at and at.name == self.name]
        if not own and source not in self.stacks:
            return None
        array = self.stacks.get(source, source)
        kept = [axis for axis in range(source.ndim) if axis not in own]
        labels = [BATCH] * (source in self.stacks)
        for axis in own:
            array = self._along(array, len(labels) + axis, node.detail[axis])
        shape = (self.size, *(source.shape[axis] for axis in kept))
        axes = [*labels, *(BATCH if axis in own else axis for axis in range(source.ndim))]
        stack = product([BATCH, *kept], shape, (array, axes))
        return pick(stack, [None, *(node.detail[axis] for axis in kept)])

    def _along(self, array: Node, axis: int, at: Subscript) -> Node:
        """The array with only the positions that the subscript takes along one axis."""
        start = at.step * self._first + at.offset - 1
        if at.step < 0:
            array, start = apply("flip", array, axis=axis), array.shape[axis] - 1 - start
        return sliced_along(array, axis, Span(start, self.size, abs(at.step)))


def _triangular_sum(batch: _IndexBatch, body: Node, masks: list[Node]) -> Node | None:
    """A sum under a triangular mask M, such as j ≤ i, as a product: Σⱼ Mᵢⱼ bⱼ = (M*b)ᵢ.

    None if the mask is of another kind, or if b depends on i.
    """
    if len(masks) != 1 or masks[0].op != "pick" or body.ndim > 1:
        return None
    (matrix,), (outer, _) = masks[0].args, masks[0].detail
    if matrix.op not in ("tril", "triu") or outer.name in free_indices(body)[body]:
        return None
    total = pick(matmul(matrix, batch.stack(column(body))), [outer])
    return flipped(total) if body.row else total


def _guarded(body: Node, mask: Node) -> Node:
    """The double-where trick: where the mask is 0, log, sqrt and division get a safe operand.

    Otherwise the terms i = j of Σ 1/‖xᵢ − xⱼ‖ would make the gradient NaN, though they are masked.
    """
    body = recognised(body)
    free, indices = free_indices(body), free_indices(mask)[mask]
    done: dict[Node, Node] = {}
    unit_when_masked: set[Node] = set()  # Guarded roots and powers: 1 where the mask is 0.

    def guard(operand: Node, point: int = 1) -> Node:
        if not free[operand] & indices or (point == 1 and operand in unit_when_masked):
            return done[operand]
        return apply("where", mask, done[operand], nodes.number(point))

    for node in walk(body):
        args = [done[arg] for arg in node.args]
        point = FUNCTIONS[node.op].safe_point if node.op in FUNCTIONS else None
        exponent = node.args[1].value if node.op == "pow" else None
        if not indices <= free[node]:
            done[node] = node
        elif node.op == "norm":
            squares = apply("sum", squared_modulus(args[0]), axis=node.detail)
            done[node] = apply("sqrt", apply("where", mask, squares, ONE))
            unit_when_masked.add(node)
        elif exponent == 2 and node.args[0].op == "norm":
            done[node] = power(node.args[0].with_args((done[node.args[0].args[0]],)), TWO)
        else:
            if node.op == "div":
                args[1] = guard(node.args[1])
            elif node.op == "pow" and (exponent is None or exponent < 0 or exponent % 1):
                args[0] = guard(node.args[0])
            elif point is not None:
                args = [guard(arg, point) for arg in node.args]
            done[node] = node.with_args(tuple(args))
            if node.op == "sqrt" or (node.op == "pow" and node.args[0] in unit_when_masked):
                unit_when_masked.add(node)
    return done[body]
