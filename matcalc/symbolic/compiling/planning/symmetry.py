"""What the declarations guarantee of a matrix, so that its factorisation can use it."""

from collections.abc import Container, Iterable

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import flipped


def symmetric_parts(nodes: Iterable[Node]) -> set[Node]:
    """The nodes that are symmetric matrices. Operands must come before their users."""
    found: set[Node] = set()
    for node in nodes:
        if node.ndim == 2 and _is_symmetric(node, found):
            found.add(node)
    return found


def _is_symmetric(node: Node, known: Container[Node]) -> bool:
    match node:
        case Node("symbol"):
            return node.detail.symmetric
        case Node("add" | "sub" | "mul" | "div" | "neg" | "transpose" | "inv"):
            return all(arg in known or not arg.ndim for arg in node.args)
        case Node("contract"):  # A diagonal matrix.
            return len(set(node.detail.output)) == 1
        case Node("matmul", [left, right]) if left == flipped(right):  # A'*A
            return True
        case Node("matmul", [Node("matmul", [left, middle]), right]):  # A'*S*A
            return middle in known and left == flipped(right)
    return node.op in ("eye", "_definite")


def positive_definite_parts(nodes: Iterable[Node]) -> set[Node]:
    """The nodes that are positive combinations of SPD matrices and the identity."""
    found: set[Node] = set()
    for node in nodes:
        if _is_positive_definite(node, found):
            found.add(node)
    return found


def _is_positive_definite(node: Node, known: Container[Node]) -> bool:
    definite = [arg in known for arg in node.args]
    if node.op == "mul":
        return any(definite) and any((arg.value or 0) > 0 for arg in node.args)
    if node.op in ("add", "transpose"):
        return all(definite)
    return node.op in ("eye", "_definite") or (node.op == "symbol" and node.detail.kind == "spd")
