"""Compute an expression for many values at once, as `jax.vmap` does. The batch axis comes first.

A sum over an index is computed as a batch and then added up, so Σᵢ xᵢ'w becomes sum(X*w) and needs
no loop. A node's stack is the array of its values for the whole batch.
"""

from collections.abc import Mapping

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.indices import ENTRYWISE_OPERATIONS
from matcalc.symbolic.expression.nodes import Node, eye, walk
from matcalc.symbolic.expression.operators import chain, matmul
from matcalc.symbolic.expression.primitives import subscripts_of, trailing
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.arrays.contractions import broadcasting, product, reduced_over
from matcalc.symbolic.functions.unspecified import is_function

BATCH = "batch"
"""The label of the batch axis."""


class Batch:
    """Evaluates over a batch. `given` has each batched input's `size` values, along axis 0."""

    def __init__(self, size: Size, given: Mapping[Node, Node]) -> None:
        self.size, self.stacks = size, dict(given)
        self._seen = set(given)

    def stack(self, root: Node) -> Node:
        """All values of `root`, one after another along a new first axis."""
        self._visit(root)
        shape, axes = (self.size, *root.shape), range(root.ndim)
        return self.stacks.get(root) or product((BATCH, *axes), shape, (root, axes))

    def total(self, root: Node) -> Node:
        """The sum of all values. For a product, such as xᵢxᵢ', no stack is formed."""
        for arg in root.args:
            self._visit(arg)
        if subscripts_of(root) and any(arg in self.stacks for arg in root.args):
            return self._product(root, keeps_batch=False)
        stack = self.stack(root)
        if stack.op == "sum" and stack.ndim == 1:  # The sum of row sums is the sum of all entries.
            return apply("sum", stack.args[0])
        return apply("sum", stack, axis=0)

    def _visit(self, root: Node) -> None:
        for node in walk(root, self._seen):
            if node not in self._seen and (stack := self.stack_of(node)):
                self.stacks[node] = stack
            self._seen.add(node)

    def stack_of(self, node: Node) -> Node | None:
        """The stack of a node whose operands have been visited; None if it does not vary."""
        if not any(arg in self.stacks for arg in node.args):
            return None
        if subscripts_of(node):
            return self._product(node, keeps_batch=True)
        if node.op in ENTRYWISE_OPERATIONS or node.op == "gate":
            shape = (self.size, *node.shape)
            operands = tuple(self._operand(arg, node) for arg in node.args)
            return Node(node.op, operands, shape, False, node.detail)
        if node.op == "matpow":
            base, count = node.args[0], int(node.args[1].detail)
            return self.stack(chain(matmul, *([base] * count or [eye(base.shape[0])])))
        return self._call(node)

    def _product(self, node: Node, keeps_batch: bool) -> Node:
        subscripts = subscripts_of(node)
        assert subscripts
        operands = [
            (self.stacks[arg], (BATCH, *labels)) if arg in self.stacks else (arg, labels)
            for arg, labels in zip(node.args, subscripts.inputs, strict=True)
        ]
        if keeps_batch:
            return product((BATCH, *subscripts.output), (self.size, *node.shape), *operands)
        return product(subscripts.output, node.shape, *operands)

    def _operand(self, arg: Node, node: Node) -> Node:
        axes = [0] * (arg in self.stacks) + [axis + 1 for axis in trailing(arg, node)]
        return broadcasting(self.stacks.get(arg, arg), axes, (self.size, *node.shape))

    def _call(self, node: Node) -> Node:
        function = FUNCTIONS.get(node.op)
        if function and function.over_batch:
            operands = (x if is_function(x) else self.stack(x) for x in node.args)
            return function.over_batch(node, *operands)
        if function and (function.takes_axis or function.stacks):
            x = self.stack(node.args[0])
            if function.stacks:
                return apply(node.op, x)
            axes = range(1, x.ndim) if node.detail is None else [node.detail + 1]
            if function.family == "along_axis":
                return apply(node.op, x, axis=axes[0])
            if axes:
                return reduced_over(node.op, x, axes)
        definition = function.definition(node) if function and function.definition else None
        if definition is None or any(part.op in ("merge", "split") for part in walk(definition)):
            raise FormulaError(
                f"{brief(node)} changes with an index, and {node.op} cannot be taken for each of "
                "its values. Write that part in matrix notation."
            )
        return self.stack(definition)
