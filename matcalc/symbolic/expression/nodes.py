"""Expression graphs as plain, immutable data."""

from collections.abc import Callable, Container, Hashable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, TypeVar

from matcalc.symbolic.expression.sizes import Shape, Size, split_size

Kind = Literal["scalar", "vector", "matrix", "symmetric", "spd"]
Vertex = TypeVar("Vertex", bound=Hashable)


class Symbol(NamedTuple):
    """A named argument and its declaration."""

    name: str
    kind: Kind
    shape: Shape

    @property
    def symmetric(self) -> bool:
        return self.kind in ("symmetric", "spd")

    @property
    def declaration(self) -> str:
        """The declaration as `parse` takes it, such as "matrix(m,n)"."""
        sizes = self.shape[:1] if self.symmetric else self.shape
        return f"{self.kind}({','.join(map(str, sizes))})" if sizes else self.kind


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One operation on `args`. Nodes of equal structure are equal.

    `detail` is what the operation needs besides its operands: a symbol, a number, a size, an
    axis or index labels. A vector has one axis, and `row` says that it lies on its side.
    """

    op: str
    args: tuple["Node", ...] = ()
    shape: Shape = ()
    row: bool = False
    detail: Any = None
    key: int = field(init=False)
    length: int = field(init=False)  # Nodes in the expression when it is written out in full.

    def __post_init__(self) -> None:
        content = (self.op, [arg.key for arg in self.args], self.shape, self.row, self.detail)
        object.__setattr__(self, "key", digest(content))
        object.__setattr__(self, "length", 1 + sum(arg.length for arg in self.args))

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


def symbols_in(root: Node) -> list[Symbol]:
    """The symbols that occur, from left to right."""
    return [node.detail for node in walk(root) if node.op == "symbol"]


def names_in(*shapes: Shape) -> set[str]:
    """The size names that occur in the shapes."""
    return {name for shape in shapes for size in shape for name in split_size(size)[1]}


def size_names_in(root: Node) -> set[str]:
    """The size names that occur in any shape or as a number."""
    return names_in(*{(node.detail,) if node.op == "size" else node.shape for node in walk(root)})


def symbol(declared: Symbol) -> Node:
    return Node("symbol", shape=declared.shape, detail=declared)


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


def rational_value(node: Node) -> Fraction | None:
    """The value of a number, or of a negation or quotient of numbers."""
    if node.op == "number":
        return Fraction(node.detail)
    if node.op == "neg" and (value := rational_value(node.args[0])) is not None:
        return -value
    if node.op == "div" and (below := rational_value(node.args[1])):
        above = rational_value(node.args[0])
        return None if above is None else above / below
    return None


ZERO, ONE, PI = number(0), number(1), Node("pi")
