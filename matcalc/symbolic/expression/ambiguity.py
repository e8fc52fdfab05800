"""Find calls that MATLAB or a textbook would read differently, such as mean(X) in X - mean(X).

The parser refuses these as ambiguous, so the printer must spell them out: mean(X, 'all').
"""

from collections.abc import Container

from matcalc.symbolic.expression.nodes import Node, postorder, walk

# The function table fills these in.
HAVE_MATRIX_FORMS: set[str] = set()
REDUCTIONS: dict[str, bool] = {}  # Each reduction, and whether MATLAB runs it down the columns.


def matrix_functions_in_traces(root: Node) -> list[Node]:
    """Each exp, log or sqrt of a matrix that is a factor within a trace, as in tr(X*log(X))."""
    calls = (factor for factor in factors_in_traces(root) if factor.op in HAVE_MATRIX_FORMS)
    return [call for call in calls if call.ndim == 2]


def factors_in_traces(root: Node) -> list[Node]:
    """The terms within each trace, and their factors."""

    def parts(node: Node) -> tuple[Node, ...]:
        scales = node.op in ("mul", "div") and not all(arg.ndim for arg in node.args)
        is_algebra = node.op in ("matmul", "add", "sub", "neg", "transpose")
        return node.args if scales or is_algebra or node is traces else ()

    traces = Node("traces", tuple(node.args[0] for node in walk(root) if node.op == "tr"))
    return list(postorder(traces, parts))[:-1]


def doubtful_total(
    root: Node, among: Container[Node] | None = None, at_root: bool = False
) -> Node | None:
    """A `sum` or `mean` of a whole matrix that would also fit as MATLAB's row of column totals.

    It is ambiguous if its value is later combined with an array or reduced again, as in X -
    mean(X). Both readings agree on sum(sum(X)). Only totals in `among` count, if that is given.
    With `at_root`, a total is also ambiguous if MATLAB would make the whole result a row.
    """
    rows: dict[Node, Node] = {}  # Each scalar that MATLAB makes a row, and the total that does so.
    for node in walk(root):
        total = next((rows[arg] for arg in node.args if arg in rows), None)
        if total is None:
            if _is_total(node) and (among is None or node in among):
                rows[node] = node
        elif (node.op, node.args[0]) != (total.op, total):
            if node.ndim or node.op in REDUCTIONS:
                return total
            rows[node] = total
    return rows.get(root) if at_root else None


def _is_total(node: Node) -> bool:
    if not REDUCTIONS.get(node.op) or node.ndim:
        return False
    shape = node.args[0].shape
    return len(shape) == 2 and 1 not in shape  # MATLAB too adds up all of a row or a column.
