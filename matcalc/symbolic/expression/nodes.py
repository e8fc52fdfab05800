"""Expression graphs as plain, immutable data."""

import operator
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, TypeVar

from matcalc.symbolic.expression.sizes import Shape, Size, size_names

Kind = Literal["scalar", "vector", "matrix", "tensor", "symmetric", "spd", "hermitian", "function"]
Vertex = TypeVar("Vertex", bound=Hashable)

# Operations whose result is real even for complex operands. The function table adds more.
REAL_VALUED = {"compare", "lu_logdet"}

_ARITHMETIC: dict[str, Callable[..., Fraction]] = {
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
}
_MOST_EXACT_BITS = 4096  # Room for any float64 as a fraction, and a bound on exact arithmetic.


class Symbol(NamedTuple):
    """A named argument and its declaration. A function's `shape` is that of its value."""

    name: str
    kind: Kind
    shape: Shape
    takes: tuple[Shape, ...] = ()  # The shapes of a function's arguments.
    is_complex: bool = False

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (self.shape, *self.takes)

    @property
    def symmetric(self) -> bool:
        return self.kind in ("symmetric", "spd")

    @property
    def self_adjoint(self) -> bool:
        """Whether it is symmetric or Hermitian."""
        return self.symmetric or self.kind == "hermitian"

    @property
    def declaration(self) -> str:
        """The declaration as `parse` takes it, such as "matrix(m,n)"."""
        if self.kind == "function":
            value, *arguments = (Symbol("", kind_of(s), s).declaration for s in self.shapes)
            return f"{', '.join(arguments)} -> {value}"
        sizes = self.shape[:1] if self.self_adjoint else self.shape
        kind = "complex " * (self.is_complex and not self.self_adjoint) + self.kind
        return f"{kind}({','.join(map(str, sizes))})" if sizes else kind


def kind_of(shape: Shape) -> Kind:
    """The kind of an array with no special structure."""
    kinds: tuple[Kind, ...] = ("scalar", "vector", "matrix", "tensor")
    return kinds[min(len(shape), 3)]


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One operation on `args`. Nodes of equal structure are equal.

    `detail` is what the operation needs besides its operands: a symbol, a number, a size, an axis
    or index labels. A vector has one axis, and `row` marks it as a row vector.
    """

    op: str
    args: tuple["Node", ...] = ()
    shape: Shape = ()
    row: bool = False
    detail: Any = None
    key: int = field(init=False)
    length: int = field(init=False)  # Nodes in the expression when it is written out in full.
    value: Fraction | None = field(init=False)  # Its exact value, if it is a rational constant.
    is_complex: bool = field(init=False)

    def __post_init__(self) -> None:
        content = (self.op, [arg.key for arg in self.args], self.shape, self.row, self.detail)
        object.__setattr__(self, "key", digest(content))
        object.__setattr__(self, "length", 1 + sum(arg.length for arg in self.args))
        object.__setattr__(self, "value", _exact_value(self))
        object.__setattr__(self, "is_complex", has_complex_values(self.op, self.args, self.detail))

    def __reduce__(self) -> tuple:
        """Pickle the graph as a flat list, since a deep one would overflow Python's stack."""
        places = {node: place for place, node in enumerate(walk(self))}
        rows = [(n.op, [places[arg] for arg in n.args], n.shape, n.row, n.detail) for n in places]
        return _from_rows, (rows,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_args(self, args: tuple["Node", ...]) -> "Node":
        """The same operation on other operands of the same shapes."""
        return self if args == self.args else Node(self.op, args, self.shape, self.row, self.detail)


def has_complex_values(op: str, operands: Iterable[Any], detail: Any) -> bool:
    """Whether an operation's result has a complex dtype, whatever its values turn out to be."""
    if op == "imaginary_unit" or (type(detail) is Symbol and detail.is_complex and op != "at"):
        return True
    return any(operand.is_complex for operand in operands) and op not in REAL_VALUED


def _from_rows(rows: list[tuple]) -> Node:
    built: list[Node] = []
    for op, places, shape, row, detail in rows:
        built.append(Node(op, tuple(built[place] for place in places), shape, row, detail))
    return built[-1]


def _exact_value(node: Node) -> Fraction | None:
    if node.op == "number":
        return node.detail
    values = [arg.value for arg in node.args if arg.value is not None]
    if node.op not in _ARITHMETIC or len(values) < len(node.args):
        return None
    bits = max(max(abs(value.numerator), value.denominator).bit_length() for value in values)
    if node.op == "pow":
        bits *= abs(int(values[1]))
    if bits > _MOST_EXACT_BITS or (node.op == "pow" and values[1].denominator != 1):
        return None
    try:
        return _ARITHMETIC[node.op](*values)
    except ZeroDivisionError:
        return None


def digest(content: object) -> int:
    """A structural fingerprint that, unlike `hash`, is the same in every run."""
    return int.from_bytes(blake2b(repr(content).encode(), digest_size=15).digest())


def postorder(
    root: Vertex,
    children: Callable[[Vertex], Any],
    skip: Container[Vertex] = (),
) -> Iterator[Vertex]:
    """Yield each vertex once, after its children. Depth is not limited by Python's stack."""
    if root in skip:
        return
    seen = {root}
    stack = [(root, iter(children(root)))]
    while stack:
        vertex, remaining = stack[-1]
        for child in remaining:
            if child not in seen and child not in skip:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            stack.pop()
            yield vertex


def walk(root: Node, skip: Container[Node] = ()) -> Iterator[Node]:
    """Yield each distinct subexpression that is not within `skip`, operands first."""
    return postorder(root, lambda node: node.args, skip)


def substitute(root: Node, replacements: dict[Node, Node]) -> Node:
    """Replace subexpressions by others of the same shape."""
    done = dict(replacements)
    for node in walk(root, replacements):
        done[node] = node.with_args(tuple(done[arg] for arg in node.args))
    return done[root]


def rewritten(root: Node, rule: Callable[[Node], Node | None]) -> Node:
    """Apply `rule` to each subexpression, operands first, and again to what it returns.

    The rule gives an equal expression of the same shape, or None to leave one as it is.
    """
    done: dict[Node, Node] = {}

    def visit(top: Node) -> Node:
        for node in walk(top, done):
            if node not in done:
                rebuilt = node.with_args(tuple(done[arg] for arg in node.args))
                replacement = rule(rebuilt)
                result = rebuilt if replacement is None else visit(replacement)
                done[node] = done[result] = result
        return done[top]

    return visit(root)


def symbols_in(root: Node) -> list[Symbol]:
    """The symbols that occur, from left to right."""
    return [node.detail for node in walk(root) if node.op == "symbol"]


def names_in(*shapes: Shape) -> set[str]:
    """The size names that occur in the shapes."""
    return {name for shape in shapes for size in shape for name in size_names(size)}


def size_names_in(root: Node) -> set[str]:
    """The size names that occur in any shape, in a slice's limits or as a number."""

    def sizes(node: Node) -> Shape:
        limits = getattr(node.detail, "sizes", ())
        return (node.detail,) if node.op == "size" else node.shape + limits

    return names_in(*set(map(sizes, walk(root))))


def symbol(declared: Symbol) -> Node:
    """The node for a symbol. A function symbol has shape (), and is its calls' first operand."""
    return Node("symbol", shape=() if declared.takes else declared.shape, detail=declared)


def placeholder(name: str, like: Node) -> Node:
    """A symbol that stands for a part of a formula."""
    declared = Symbol(name, kind_of(like.shape), like.shape, is_complex=like.is_complex)
    return Node("symbol", (), like.shape, like.row, declared)


def number(value: int | Fraction) -> Node:
    """A rational constant. A negative one is the negation of its magnitude."""
    if value < 0:
        return Node("neg", (number(-value),))
    return Node("number", detail=Fraction(value))


def size_number(size: Size) -> Node:
    """A size, used as a number."""
    return number(size) if isinstance(size, int) else Node("size", detail=size)


def eye(size: Size) -> Node:
    return Node("eye", shape=(size, size))


def ones(*shape: Size) -> Node:
    return Node("ones", shape=shape) if shape else ONE


def zeros(*shape: Size) -> Node:
    return Node("mul", (ZERO, ones(*shape)), shape) if shape else ZERO


def is_zeros(node: Node) -> bool:
    return node == ZERO or (node.op == "mul" and node == zeros(*node.shape))


ZERO, ONE, TWO, PI = number(0), number(1), number(2), Node("pi")
IMAGINARY_UNIT = Node("imaginary_unit")
