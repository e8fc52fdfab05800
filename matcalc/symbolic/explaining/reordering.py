"""Bring dx to the right of each term of a differential, as one does by hand."""

from matcalc.symbolic.calculus.rewriting import printable
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, substitute, walk
from matcalc.symbolic.expression.operators import add, filled, flipped, matmul, neg, sub
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.functions import apply
from matcalc.symbolic.index import derivation

_MOST_TERMS_SHOWN = 4


def _terms(change: Node, dx: Node) -> list[Node]:
    """Expand a differential into terms that each hold dx once, up to one more than can be shown."""
    terms = {dx: [dx]}
    for node in walk(change, terms):
        for place, arg in ((k, arg) for k, arg in enumerate(node.args) if arg in terms):
            for term in terms[arg]:
                if node.op in ("add", "sub"):
                    term = filled(neg(term) if (node.op, place) == ("sub", 1) else term, node)
                else:
                    term = node.with_args((*node.args[:place], term, *node.args[place + 1 :]))
                terms[node] = [*terms.get(node, []), term][: _MOST_TERMS_SHOWN + 1]
    return terms[change]


def with_dx_last(change: Node, dx: Symbol) -> Node | None:
    """A scalar's differential with dx last in each term; None if that step is not worth showing."""
    step = nodes.symbol(dx)
    terms = _terms(change, step)
    is_complex = any(node.is_complex for node in walk(change))
    if step.ndim not in (1, 2) or len(terms) > _MOST_TERMS_SHOWN or is_complex:
        return None
    general = dx._replace(kind=nodes.kind_of(dx.shape))
    total = None
    for term in terms:
        term = substitute(term, {step: nodes.symbol(general)})
        before = _transposed(derivation.slope(printable(term), term, general))
        product = matmul(before.args[0] if before.op == "neg" else before, step)
        product = apply("tr", product) if step.ndim == 2 else product
        if before.op == "neg":
            total = sub(total, product) if total else neg(product)
        else:
            total = add(total, product) if total else product
    return None if total and to_text(total) == to_text(derivation.tidied(change)) else total


def _transposed(x: Node) -> Node:
    """The transpose, with a product's factors in reverse order."""
    if x.op == "matmul" and x.ndim:
        return matmul(_transposed(x.args[1]), _transposed(x.args[0]))
    if x.op == "neg" or (x.op in ("mul", "div") and not all(arg.ndim for arg in x.args)):
        operands = tuple(_transposed(arg) if arg.ndim else arg for arg in x.args)
        return Node(x.op, operands, x.shape[::-1], x.ndim == 1 and not x.row)
    return x if x.op == "symbol" and x.detail.symmetric else flipped(x)


def reordering_rule(dx: Symbol) -> str:
    how = "a scalar is its own transpose" if len(dx.shape) == 1 else "tr(A*B) = tr(B*A) = tr(B'*A')"
    return f"bring {dx.name} to the right: {how}"
