"""Array operations as NumPy understands them, on values whose axes carry index labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.nodes import ZERO, Node
from matcalc.symbolic.expression.operators import INDEX_LETTERS
from matcalc.symbolic.expression.primitives import Labels
from matcalc.symbolic.expression.sizes import Shape, Size

VIEWS = ("symbol", "transpose", "permute", "align", "diagonal", "reshape", "slice", "flip")
"""Steps that compute nothing, and may share their operand's memory."""


def step(op: str, *args: Node, shape: Shape = (), detail: Any = None) -> Node:
    return Node(op, args, shape, detail=detail)


def is_python_number(node: Node) -> bool:
    """Whether code holds this step as a Python number, which has no dtype."""
    return node.op in ("number", "size", "pi") or (node.op == "neg" and node.value is not None)


def as_array(node: Node) -> Node:
    """Give a Python number the working dtype. Python's own arithmetic raises, or widens float32."""
    return step("array", node) if is_python_number(node) else node


class Labelled(NamedTuple):
    """A step, and the index that runs along each of its axes."""

    node: Node
    labels: Labels = ()
    symmetric: bool = False

    @property
    def sizes(self) -> dict[int, Size]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def relabelled(self, names: Mapping[int, int] | Labels) -> "Labelled":
        """Label k becomes `names[k]`. Axes that then share a label reduce to their diagonal."""
        labels = tuple(names[label] for label in self.labels)
        distinct = tuple(dict.fromkeys(labels))
        if distinct == labels:
            return self._replace(labels=labels)
        if len(labels) == 2:
            return Labelled(step("diagonal", self.node, shape=self.node.shape[:1]), distinct)
        return einsum(distinct, self._replace(labels=labels))

    def arranged(self, labels: Labels) -> Node:
        """The step with its axes in the order of `labels`, ready to broadcast along the others."""
        own = tuple(label for label in labels if label in self.labels)
        node = self.node
        if own != self.labels and not self.symmetric:
            order = tuple(self.labels.index(label) for label in own)
            shape = tuple(node.shape[axis] for axis in order)
            node = (
                transposed(node)
                if len(own) == 2
                else step("permute", node, shape=shape, detail=order)
            )
        if own and own != labels[-len(own) :]:
            present = tuple(label in own for label in labels[labels.index(own[0]) :])
            sizes = iter(node.shape)
            shape = tuple(next(sizes) if is_present else 1 for is_present in present)
            node = step("align", node, shape=shape, detail=present)
        return node


def transposed(node: Node) -> Node:
    if node.op == "transpose":
        return node.args[0]
    return step("transpose", node, shape=node.shape[::-1])


def entrywise(op: str, *operands: Labelled, detail: Any = None) -> Labelled:
    """An operation on each entry, with broadcasting."""
    # If all numeric operands are Python numbers, the first must be given the working dtype.
    numbers = [k for k, operand in enumerate(operands) if operand.node.op != "compare"]
    if all(is_python_number(operands[k].node) for k in numbers):
        first = numbers[0]
        operands = (
            *operands[:first],
            Labelled(as_array(operands[first].node)),
            *operands[first + 1 :],
        )
    sizes = {label: size for operand in operands for label, size in operand.sizes.items()}
    # The operand that would cost most to rearrange decides the layout.
    leader = max(operands, key=lambda v: (len(v.labels), not v.symmetric, v.node.op != "matmul"))
    labels = leader.labels if len(leader.labels) == len(sizes) else tuple(sorted(sizes))
    shape = tuple(sizes[label] for label in labels)
    symmetric = len(labels) == 2 and all(v.symmetric or not v.labels for v in operands)
    nodes = (operand.arranged(labels) for operand in operands)
    return Labelled(step(op, *nodes, shape=shape, detail=detail), labels, symmetric)


def compared(sign: str, left: Labelled, right: Labelled) -> Labelled:
    """1 where the comparison holds, and 0 elsewhere."""
    test = entrywise("compare", left, right, detail=sign)
    return test._replace(node=step("array", test.node, shape=test.node.shape))


def is_indicator(value: Labelled) -> bool:
    """Whether the value is a comparison cast to zeros and ones."""
    return value.node.op == "array" and value.node.args[0].op == "compare"


def as_condition(value: Labelled) -> Labelled:
    """Booleans that are true where `value` is not zero."""
    value = value if is_indicator(value) else compared("!=", value, Labelled(ZERO))
    return value._replace(node=value.node.args[0])


def gated(slope: Labelled, change: Labelled) -> Labelled:
    """`slope` times `change`, and zero where the slope is zero."""
    passed = change if is_indicator(slope) else entrywise("mul", slope, change)
    return entrywise("where", as_condition(slope), passed, Labelled(ZERO))


def summed(value: Labelled, keep: set[int]) -> Labelled:
    """Sum along the axes whose labels are not in `keep`."""
    labels = tuple(label for label in value.labels if label in keep)
    if labels == value.labels:
        return value
    axes = tuple(axis for axis, label in enumerate(value.labels) if label not in keep)
    shape = tuple(value.sizes[label] for label in labels)
    detail = None if not labels else axes[0] if len(axes) == 1 else axes
    return Labelled(step("sum", value.node, shape=shape, detail=detail), labels)


def matmul(left: Labelled, right: Labelled, shared: int) -> Labelled:
    """Contract vectors or matrices over their one shared label."""

    def product(first: Labelled, second: Labelled) -> tuple[int, Labelled]:
        """The cost in transposes of `first @ second`, and that step."""
        before, after = (tuple(i for i in v.labels if i != shared) for v in (first, second))
        nodes = first.arranged((*before, shared)), second.arranged((shared, *after))
        shape = tuple((first.sizes | second.sizes)[label] for label in before + after)
        is_gram = len(shape) == 2 and nodes[0] == transposed(nodes[1])
        transposes = (nodes[0] != first.node) + (nodes[1] != second.node)
        # BLAS takes a transposed operand as it is, but a transposed result must be copied.
        transposes += 3 * (len(shape) == 2 and 0 <= after[0] < before[0])
        return transposes, Labelled(step("matmul", *nodes, shape=shape), before + after, is_gram)

    # The tie-break depends on the steps alone, so that equal products become one step.
    options = (product(left, right), product(right, left))
    return min(options, key=lambda o: (o[0], -o[1].node.args[0].ndim, o[1].node.key))[1]


def einsum(labels: Labels, *values: Labelled) -> Labelled:
    sizes = {label: size for value in values for label, size in value.sizes.items()}
    if len(sizes) > len(INDEX_LETTERS):
        raise FormulaError(f"A product needs more than {len(INDEX_LETTERS)} indices.")
    letters = dict(zip(sizes, INDEX_LETTERS, strict=False))
    *inputs, output = (
        "".join(map(letters.__getitem__, each)) for each in (*(v.labels for v in values), labels)
    )
    shape = tuple(sizes[label] for label in labels)
    subscripts = f"{','.join(inputs)}->{output}"
    return Labelled(
        step("einsum", *(v.node for v in values), shape=shape, detail=subscripts), labels
    )


def inverse(factors: Node, is_transposed: bool, symmetric: bool) -> Labelled:
    """The inverse of the matrix with these `factors`, or of its transpose."""
    node = step(f"{factors.op}_inverse", factors, shape=factors.shape)
    return Labelled(node, (1, 0) if is_transposed else (0, 1), symmetric)


def is_inverse(value: Labelled) -> bool:
    return value.node.op in ("lu_inverse", "cholesky_inverse", "triangle_inverse")


def solved(inverse: Labelled, other: Labelled, shared: int) -> Labelled:
    """The product of an inverse and a vector or matrix, without the inverse."""
    (factors,) = inverse.node.args
    side = inverse.labels.index(shared)
    rest = tuple(label for label in other.labels if label != shared)
    shape = (factors.shape[0], *(other.sizes[label] for label in rest))
    op = f"{factors.op}_solve" + ("" if side or inverse.symmetric else "_transposed")
    node = step(op, factors, other.arranged((shared, *rest)), shape=shape)
    return Labelled(node, (inverse.labels[1 - side], *rest))


def through_derivative(jacobian: Labelled, other: Labelled, keep: set[int]) -> Labelled | None:
    """J*v or J'*v for the Jacobian J of a function symbol, by one pass of autodiff."""
    node, labels = jacobian.node, jacobian.labels
    if node.op != "call" or node.detail or node.args[0].op != "partial" or keep & {*other.labels}:
        return None
    function, *arguments = node.args
    split = len(labels) - arguments[function.detail].ndim
    for op, own, rest in (
        ("forward", labels[split:], labels[:split]),
        ("backward", labels[:split], labels[split:]),
    ):
        if own and rest and {*own} == {*other.labels}:
            shape = tuple(jacobian.sizes[label] for label in rest)
            return Labelled(step(op, function, other.arranged(own), *arguments, shape=shape), rest)
    return None
