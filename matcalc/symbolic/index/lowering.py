"""Bring a matrix expression into index form."""

from collections.abc import Callable
from fractions import Fraction

from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.sizes import Size, size_product
from matcalc.symbolic.functions import FUNCTIONS, rows_and_columns
from matcalc.symbolic.index import inverses
from matcalc.symbolic.index.algebra import contract, multiply, power, product_of
from matcalc.symbolic.index.atoms import PI, along_axis, size_term, stacking, with_complement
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
    transposed,
    whole,
)

RESHAPES = ("vec", "unvec", "kron", "commutation")
_STABLE_FORMS = ("sigmoid", "softmax")


class Lowering:
    """Lowers expressions that share their parts, and remembers how each part was written.

    `tidy` is applied to the operands of functions. With `keep_reshapes`, `vec`, `kron` and
    their like stay whole, which suits a compiler; otherwise they become index contractions.
    """

    def __init__(
        self, tidy: Callable[[Tensor], Tensor] = lambda x: x, keep_reshapes: bool = False
    ) -> None:
        self._tidy, self._keep_reshapes = tidy, keep_reshapes
        self._tensors: dict[Node, Tensor] = {}
        self.stabilised: set[Node] = set()  # Parts whose spelling would overflow.
        self.spellings: dict[Tensor, Node] = {}

    def __call__(self, root: Node) -> Tensor:
        for node in walk(root, self._tensors):
            args = [self._tensors[arg] for arg in node.args]
            tensor = self._tensors[node] = self._lower(node, args)
            if not self.stabilised.isdisjoint(node.args) or _is_stabilised(node, args, tensor):
                self.stabilised.add(node)
            elif not node.row:
                known = self.spellings.setdefault(tensor, node)
                self.spellings[tensor] = min(known, node, key=lambda option: option.length)
        return self._tensors[root]

    def _lower(self, node: Node, args: list[Tensor]) -> Tensor:
        if node.op not in FUNCTIONS:
            return _operator(node, args)
        if self._keep_reshapes and node.op in RESHAPES:
            if node.op == "commutation":
                return whole(Atom(node.op, (), node.shape, _counts(node)))
            layouts = tuple(rows_and_columns(arg) for arg in node.args)
            return whole(Atom(node.op, tuple(args[: 1 + (node.op == "kron")]), node.shape, layouts))
        return _linear_function(node, args) or _function(node, [*map(self._tidy, args)])


def _is_stabilised(node: Node, args: list[Tensor], result: Tensor) -> bool:
    def top_atoms(*tensors: Tensor) -> set[Atom]:
        found = {f.atom for tensor in tensors for term in tensor.terms for f in term.factors}
        return found | {
            f.atom
            for group in found
            if group.op == "group"
            for term in group.args[0].terms
            for f in term.factors
        }

    if node.op == "log":
        return result != inverses.function("log", args[0])
    if node.op not in ("div", "pow", "mul", "matmul", "inv"):
        return False
    new = {atom for atom in top_atoms(result) if atom.op in _STABLE_FORMS}
    return bool(new and new - top_atoms(*args))


def _operator(node: Node, args: list[Tensor]) -> Tensor:
    shape = node.shape
    match node.op:
        case "symbol":
            return whole(Atom("symbol", (), shape, node.detail, node.detail.symmetric))
        case "number":
            return constant(node.detail)
        case "size":
            return Tensor((), (size_term(node.detail),))
        case "pi":
            return whole(PI)
        case "eye":
            return whole(delta(shape[0]))
        case "ones":
            return constant(1, shape)
        case "neg":
            return scaled(args[0], -1)
        case "transpose":
            return transposed(args[0]) if node.ndim == 2 else args[0]
        case "matmul":
            if node.args[1].row:
                return contract("ij", (args[0], "i"), (args[1], "j"))
            left, right = "ik"[-args[0].rank :], "kj"[: args[1].rank]
            return contract(left[:-1] + right[1:], (args[0], left), (args[1], right))
        case "matpow":
            count = int(node.args[1].detail)
            return inverses.matrix_product(*[args[0]] * count) if count else whole(delta(shape[0]))
        case "einsum":
            inputs, output = node.detail.split("->")
            return contract(output, *zip(args, inputs.split(","), strict=True))
    left_side, right_side = (moved(x, range(node.ndim - x.rank, node.ndim), shape) for x in args)
    match node.op:
        case "add" | "sub":
            sides = left_side, scaled(right_side, 1 if node.op == "add" else -1)
            return with_complement(add(*map(_summand, sides)))
        case "mul" if left_side == right_side:
            return power(left_side, 2)
        case "mul":
            return multiply(left_side, right_side)
        case "div":
            return multiply(left_side, power(right_side, -1))
    if (exponent := constant_value(right_side)) is not None:
        return power(left_side, exponent)
    return inverses.function("pow", left_side, right_side)


def _summand(tensor: Tensor) -> Tensor:
    return multiply(tensor) if len(tensor.terms) > 1 and length(tensor) > LONGEST_OPENED else tensor


def _counts(node: Node) -> tuple[Size, ...]:
    return tuple(size_product(arg.detail) for arg in node.args)


def _total(x: Tensor, axis: int | None = None) -> Tensor:
    return contract(() if axis is None else (1 - axis,), (x, x.axes))


def _linear_function(node: Node, args: list[Tensor]) -> Tensor | None:
    """The functions that are contractions; None for any other."""
    x = args[0]
    match node.op:
        case "tr":
            return contract("", (x, "ii")) if x.rank else x
        case "diag":
            return contract("ii", (x, "i")) if x.rank == 1 else contract("i", (x, "ii"))
        case "sum":
            return _total(x, node.detail)
        case "mean":
            count = size_product(*x.shape) if node.detail is None else x.shape[node.detail]
            total, share = _total(x, node.detail), power(Tensor((), (size_term(count),)), -1)
            return contract(total.axes, (total, total.axes), (share, ()))
        case "outer":
            return contract("ij", (x, "i"), (args[1], "j"))
        case "vec":
            return contract("p", (stacking(*x.shape), "pij"), (x, "ij")) if x.rank == 2 else x
        case "unvec":
            return contract("ij", (stacking(*node.shape), "pij"), (x, "p"))
        case "stacking":
            return stacking(*node.shape[1:])
        case "commutation":
            rows, columns = _counts(node)
            turned, plain = stacking(columns, rows), stacking(rows, columns)
            return contract("pq", (turned, "pji"), (plain, "qij"))
        case "kron":
            return _kron(node, args)
    return None


def _kron(node: Node, args: list[Tensor]) -> Tensor:
    operands, output, labels = [], "", ["", ""]
    letters = [("p", "a", "i"), ("q", "b", "j")]
    layouts = zip(*map(rows_and_columns, node.args), strict=True)
    for (major, minor), (joint, slow, fast) in zip(layouts, letters, strict=True):
        labels[0] += slow * (major is not None)
        labels[1] += fast * (minor is not None)
        if major is not None and minor is not None:
            operands.append((stacking(minor, major), joint + fast + slow))
            output += joint
        else:
            output += slow * (major is not None) + fast * (minor is not None)
    return contract(output, *operands, *zip(args, labels, strict=True))


def _function(node: Node, args: list[Tensor]) -> Tensor:
    x = args[0]
    match node.op:
        case "inv":
            return inverses.inverse(x) if x.rank else power(x, -1)
        case "solve":
            right = "kj"[: args[1].rank]
            return contract("i" + right[1:], (inverses.inverse(x), "ik"), (args[1], right))
        case "det":
            return inverses.det(x) if x.rank else x
        case "logdet":
            return inverses.logdet(x) if x.rank else inverses.log(inverses.function("abs", x))
        case "norm":
            return power(_total(power(x, 2)), Fraction(1, 2))
        case "norm1":
            return _total(inverses.function("abs", x))
        case "logsumexp" if not x.rank:
            return x
        case "logsumexp":
            return whole(along_axis(node.op, x, node.detail).atom)
        case "softmax":
            return product_of([along_axis(node.op, x, node.detail)], x.shape)
        case "sqrt":
            return power(x, Fraction(1, 2))
        case "log":
            return inverses.log(x)
    return inverses.function(node.op, x)
