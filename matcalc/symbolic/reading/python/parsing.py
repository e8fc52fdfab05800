"""Parse one statement with Python's own parser, and tell whether it is Python at all."""

import ast
import re

from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import vocabulary
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source


def parsed(source: Source, places: dict[ast.AST, tuple[int, str]], scope: Scope) -> ast.expr | None:
    """The tree of one expression, or None if it is not Python.

    `places` gets each node's place as typed, and each number's digits, which a float would round.
    """
    source = source.rewrite(r"\blambda\b", ["lam"]).rewrite("\n", [" "])
    # These signs mean something else in mathematics, and Python warns of a keyword after a digit.
    if re.search(r"[\\^|]|\d(?:if|in|is|or|and|not|else|for)", source.text):
        return None
    try:
        tree = ast.parse(source.text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # The last two mean deep nesting.
        return None
    positions = [i for i, sign in enumerate(source.text + " ") for _ in sign.encode()]  # By byte.
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.expr)):
        if isinstance(node, ast.Set) or (
            isinstance(node, ast.Call) and _is_product(node.func, scope)
        ):
            return None
        start, end = positions[node.col_offset], positions[node.end_col_offset or 0]
        digits = source.text[start:end] if isinstance(node, ast.Constant) else ""
        # A message points at an operator or a method, or else at the start.
        method = node.func if isinstance(node, ast.Call) else node
        left = getattr(node, "left", None) or getattr(method, "value", None)
        if isinstance(left, ast.expr):
            start = positions[left.end_col_offset or 0]
            while source.text[start] in " ).":
                start += 1
        places[node] = source.origins[start], digits
    return tree


def _is_product(called: ast.expr, scope: Scope) -> bool:
    """Whether what stands before a bracket is a factor, as in 2(x + y) or A(x + y)."""
    if isinstance(called, ast.Name):
        name = canonical_name(called.id)
        is_function = scope.is_called(name, scope.declared) or name in scope.aliases
        return vocabulary.is_conventional(name) and not is_function
    return not isinstance(called, ast.Attribute) or called.attr in ("T", "mT")
