"""Apply the rewrites that the function table offers."""

from collections import defaultdict
from functools import cache
from typing import TypeAlias

from matcalc.symbolic.expression.nodes import Node, rewritten
from matcalc.symbolic.expression.operators import flipped, mul
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.linear_algebra.factors import by_squaring
from matcalc.symbolic.functions.matrix_functions.complex_matrices import with_real_forms
from matcalc.symbolic.functions.table import Rewrite

Rules: TypeAlias = dict[str, list[tuple[Rewrite, bool]]]  # The flag: valid for complex values.


def recognised(root: Node) -> Node:
    """The expression with functions such as sigmoid named where they are spelled out."""
    return _with_rules(root, _table("recognised"))


def for_kernel(root: Node) -> Node:
    """The expression that a kernel differentiates: as typed, but for safer or cheaper forms."""
    return _with_rules(
        with_real_forms(root),
        _table("recognised", "kernel_rewrites") | {"matpow": [(by_squaring, True)]},
    )


def polished(root: Node) -> Node:
    """A shortest form with the notation that people use, such as cross(a, b) for skew(a)*b."""
    return _with_rules(root, _table("shown_as"))


@cache
def _table(*fields: str) -> Rules:
    """The rules in these fields of all entries, by outermost operation.

    Each is flagged if it also holds for complex values. That is so if its function is linear or
    accepts complex operands, unless the rule rewrites a log, root, power or quotient: log(exp(z))
    is not always z.
    """
    rules: Rules = defaultdict(list)
    for _, function in sorted(FUNCTIONS.items(), reverse=True):  # Independent of import order.
        for op, rule in (item for field in fields for item in getattr(function, field).items()):
            is_algebra = function.on_complex != "refused" or function.is_linear
            is_algebra &= op not in ("log", "sqrt", "pow", "div")
            rules[op].append((rule, is_algebra))
    return dict(rules)


def _with_rules(root: Node, rules: Rules) -> Node:
    def first_result(node: Node) -> Node | None:
        allowed = (
            rule for rule, is_algebra in rules.get(node.op, ()) if is_algebra or not node.is_complex
        )
        return next(filter(None, (rule(node) for rule in allowed)), None)

    return rewritten(root, first_result)


def printable(root: Node) -> Node:
    """The expression without the guards, primitives and internal functions of a kernel."""

    def definition(node: Node) -> Node | None:
        function = FUNCTIONS.get(node.op)
        if function and function.is_internal and function.definition:
            return function.definition(node)
        if node.op == "contract":
            inputs, output = node.detail
            written = product(output, node.shape, *zip(node.args, inputs, strict=True))
            return flipped(written) if node.row else written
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
