"""Tell from where a name is used that it is a size, or probably a scalar."""

from collections.abc import Iterator, Sequence

from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.mathematics.syntax import Term

_COUNTS = ("D", "K", "M", "T")  # The capitals that often count dimensions, classes or steps.


def names_of_sizes(term: Term) -> Iterator[Term]:
    """The names that a term uses as sizes: in eye(n), as a position, or as a sum's limit."""

    def arithmetic(part: Term) -> tuple[Term, ...]:
        return part.args if part.op in ("add", "sub", "neg", "product", "group", "range") else ()

    sizes = tuple(calls.size_arguments(term.detail if term.op == "call" else term.op, term.args))
    if term.op == "subscript":
        sizes = term.args[1:]
    elif term.op == "over":
        conditions = [condition.ungrouped() for condition in term.args[1:]]
        sizes = tuple(x for c in conditions if any(x.op == "index" for x in c.args) for x in c.args)
    return (part for size in sizes for part in postorder(size, arithmetic))


def likely_scalars(term: Term) -> Iterator[str]:
    """The letters that stand where a scalar is usual: x^p, ‖x‖_p, A/√d and [a, b]."""

    def arithmetic(part: Term) -> tuple[Term, ...]:
        is_open = part.op in ("group", "neg", "product") or part.detail in ("frac", "sqrt")
        return part.args if is_open else ()

    places: Sequence[Term] = ()
    if term.op == "blocks":
        places = term.args
    elif (term.op, term.detail) in (("power", "^"), ("call", "norm")):
        places = term.args[1:]
    elif term.op == "product" or term.detail == "frac":
        places = [part for part in term.args[1:] if part.ungrouped().detail == "sqrt"]
    parts = (part for place in places for part in postorder(place, arithmetic))
    names = (part.detail for part in parts if part.op == "name")
    return (name for name in names if name[0].islower() or name in _COUNTS)
