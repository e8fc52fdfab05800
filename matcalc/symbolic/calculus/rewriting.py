"""Apply the rewrites that the function table offers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from matcalc.symbolic.expression.nodes import Node, eye, rewritten
from matcalc.symbolic.expression.operators import matmul, mul
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.functions.table import Rewrite


def recognised(root: Node) -> Node:
    """The expression with functions such as sigmoid named where they are spelled out."""
    return _with_rules(root, (function.recognised for function in FUNCTIONS.values()))


def for_kernel(root: Node) -> Node:
    """The expression that a kernel differentiates: as typed, but for safer or cheaper forms."""
    rules = [rule for f in FUNCTIONS.values() for rule in (f.recognised, f.kernel_rewrites)]
    return _with_rules(root, [*rules, {"matpow": _by_squaring}])


def polished(root: Node) -> Node:
    """A shortest form with the notation that people use, such as cross(a, b) for skew(a)*b."""
    return _with_rules(root, (function.shown_as for function in FUNCTIONS.values()))


def _with_rules(root: Node, groups: Iterable[Mapping[str, Rewrite]]) -> Node:
    rules: dict[str, list[Rewrite]] = defaultdict(list)
    for group in groups:
        for op, rule in group.items():
            rules[op].append(rule)

    def first_result(node: Node) -> Node | None:
        return next(filter(None, (rule(node) for rule in rules.get(node.op, ()))), None)

    return rewritten(root, first_result)


def _by_squaring(node: Node) -> Node:
    base, count = node.args[0], int(node.args[1].detail)
    total = base if count else eye(base.shape[0])
    for digit in f"{count:b}"[1:]:
        total = matmul(total, total)
        total = matmul(total, base) if digit == "1" else total
    return total


def printable(root: Node) -> Node:
    """The expression without the guards and internal functions that only a kernel needs."""

    def definition(node: Node) -> Node | None:
        function = FUNCTIONS.get(node.op)
        if function and function.is_internal and function.definition:
            return function.definition(node)
        return mul(*node.args) if node.op == "gate" else None

    return rewritten(root, definition)


def computable(root: Node) -> Node:
    """The expression in terms of primitives and of functions that the array libraries have."""

    def expansion(node: Node) -> Node | None:
        if (function := FUNCTIONS.get(node.op)) is None:
            return None
        rule = function.computed_as or (None if function.source else function.definition)
        return rule(node) if rule else None

    return rewritten(root, expansion)
