"""Bring a matrix expression into index form."""

from collections import ChainMap
from collections.abc import Callable, Mapping

from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.primitives import subscripts_of, trailing
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.index import inverses
from matcalc.symbolic.index.algebra import contract, function_of, multiply, power, product_of
from matcalc.symbolic.index.atoms import (
    LONGEST_PRODUCT,
    PI,
    along_axis,
    sealed,
    size_tensor,
    stacking,
    with_complement,
)
from matcalc.symbolic.index.tensors import (
    LONGEST_OPENED,
    Atom,
    Tensor,
    add,
    constant,
    constant_value,
    delta,
    length,
    moved,
    scaled,
    whole,
)

_WITH_OWN_RULES = {"inv": inverses.inverse, "det": inverses.det, "logdet": inverses.logdet}


class Lowering:
    """Converts expressions to index form, caching the parts that they share.

    `spellings` records how each tensor was written, so that `raising` can reuse the user's form.
    `tidy` is applied to the operands of nonlinear functions. `given` maps nodes to the tensors to
    use in their place.
    """

    def __init__(
        self, tidy: Callable[[Tensor], Tensor] = lambda x: x, given: Mapping[Node, Tensor] = {}
    ) -> None:
        self._tidy = tidy
        self._tensors = dict(given)
        self.spellings: dict[Tensor, Node] = {}

    def __call__(self, root: Node) -> Tensor:
        for node in walk(root, self._tensors):
            tensor = self._lower(node, [self._tensors[arg] for arg in node.args])
            tensor = sealed(tensor) if node.length > LONGEST_PRODUCT else tensor
            self._tensors[node] = tensor
            if not node.row:
                known = self.spellings.setdefault(tensor, node)
                self.spellings[tensor] = min(known, node, key=lambda option: option.length)
        return self._tensors[root]

    def _lower(self, node: Node, args: list[Tensor]) -> Tensor:
        if (function := FUNCTIONS.get(node.op)) is None:
            return _operator(node, args)
        if not function.is_linear:
            args = [*map(self._tidy, args)]
        if function.definition and (definition := function.definition(node)):
            # The user did not write a definition's parts, so their spellings are not kept.
            known = ChainMap(dict(zip(node.args, args, strict=True)), self._tensors)
            for part in walk(definition, known):
                known[part] = self._lower(part, [known[arg] for arg in part.args])
            return known[definition]
        if function.family == "entrywise":
            return function_of(node.op, *_broadcast(node, args))
        if node.op in _WITH_OWN_RULES and args[0].rank == 2:
            return _WITH_OWN_RULES[node.op](*args)
        if node.op in ("softmax", "logsumexp") and args[0].rank <= 2:
            factor = along_axis(node.op, args[0], node.detail)
            return product_of([factor], node.shape) if node.op == "softmax" else whole(factor.atom)
        symmetric = node.ndim == 2 and function.is_symmetric(node)
        return whole(Atom(node.op, tuple(args), node.shape, node.detail, symmetric))


def _broadcast(node: Node, args: list[Tensor]) -> list[Tensor]:
    pairs = zip(node.args, args, strict=True)
    return [moved(tensor, trailing(arg, node), node.shape) for arg, tensor in pairs]


def _operator(node: Node, args: list[Tensor]) -> Tensor:
    shape = node.shape
    if node.value is not None:
        return constant(node.value)
    match node.op:
        case "symbol":
            return whole(Atom("symbol", (), shape, node.detail, node.detail.symmetric))
        case "size":
            return size_tensor(node.detail)
        case "pi":
            return whole(PI)
        case "eye":
            return whole(delta(shape[0]))
        case "ones":
            return constant(1, shape)
        case "neg":
            return scaled(args[0], -1)
        case "transpose":
            return moved(args[0], args[0].axes[::-1], shape)
        case "matpow":
            return inverses.matrix_power(args[0], int(node.args[1].detail))
        case "merge" | "split":
            return _reshaped(node, args[0])
        case "add" | "sub" | "mul" | "div" | "pow":
            return _entrywise(node.op, *_broadcast(node, args))
    subscripts = subscripts_of(node)
    assert subscripts, node.op
    return contract(subscripts.output, *zip(args, subscripts.inputs, strict=True))


def _entrywise(op: str, left: Tensor, right: Tensor) -> Tensor:
    match op:
        case "add" | "sub":
            sides = left, scaled(right, 1 if op == "add" else -1)
            return with_complement(add(*map(_bracket_if_long, sides)))
        case "mul":
            return power(left, 2) if left == right else multiply(left, right)
        case "div":
            return multiply(left, power(right, -1))
    exponent = constant_value(right)
    return function_of("pow", left, right) if exponent is None else power(left, exponent)


def _bracket_if_long(tensor: Tensor) -> Tensor:
    return multiply(tensor) if len(tensor.terms) > 1 and length(tensor) > LONGEST_OPENED else tensor


def _reshaped(node: Node, operand: Tensor) -> Tensor:
    """Merge or split axes, by contracting with the tensor that `vec` stands for."""
    axis, wide = node.detail, max(node.shape, operand.shape, key=len)
    split = list(range(len(wide)))
    merged = [*split[:axis], len(wide), *split[axis + 2 :]]
    link = stacking(wide[axis + 1], wide[axis]), (len(wide), axis + 1, axis)
    before, after = (split, merged) if node.op == "merge" else (merged, split)
    return contract(after, link, (operand, before))
