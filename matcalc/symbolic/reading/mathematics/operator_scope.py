"""How far a sum or a derivative reaches. A sum extends over the terms that hold its index."""

from collections.abc import Sequence
from dataclasses import replace

from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.reading.mathematics.syntax import GLUED, SPACED, Link, Term

_MOST_OPERATORS = 100  # In one product. Each takes a level of recursion.


class Misplaced(Exception):
    """A place in the text, and what is wrong there."""


def product(factors: Sequence[Term], links: Sequence[Link]) -> Term:
    """A row of factors, in which each Σ or ∇ takes the factors after it as its operand."""
    factors, links = list(factors), list(links)
    if sum(factor.op == "prefix" for factor in factors) > _MOST_OPERATORS:
        raise Misplaced(factors[0].at, f"A product may hold {_MOST_OPERATORS} sums.")
    for place in reversed(range(len(factors))):
        if (operator := factors[place]).op != "prefix":
            continue
        end = _end_of_operand(factors, links, place)
        body = _plain_product(factors[place + 1 : end], links[place + 1 : end])
        factors[place:end] = [_applied(operator, body)]
        del links[place + 1 : end]
    return _plain_product(factors, links)


def _end_of_operand(factors: Sequence[Term], links: Sequence[Link], place: int) -> int:
    """Where the operand of the operator at `place` ends. It has at least one factor."""
    operator = factors[place]
    end, nearest = len(factors), place + 2
    if operator.detail in ("grad", "partial"):
        if end > nearest and factors[place + 1].op == "group" and factors[place + 1].detail != "{":
            _refuse_open_end(links[nearest])  # As in ∇ₓ (x'Ax) b.
        return end
    index = operator.args[0].detail
    while end > nearest and factors[end - 1].op == "over" and index not in factors[end - 1].free:
        end -= 1  # Σᵢ xᵢ Σⱼ yⱼ is a product of two sums.
    # A last factor without the index may be inside or outside. That matters in ∏ᵢ xᵢ / n and
    # log Σᵢ xᵢ / n, but not in Σᵢ xᵢ / n.
    is_linear = operator.detail == "sum" and links[place].operator not in ("/", "./")
    is_linear &= not place or factors[place - 1].op != "function"
    adjoins = links[end - 1].operator in (GLUED, SPACED)
    may_be_outside = index not in factors[end - 1].free and not adjoins
    if end > nearest and may_be_outside and not is_linear and factors[end - 2].op != "transpose":
        _refuse_open_end(links[end - 1])
    return end


def _refuse_open_end(link: Link) -> None:
    raise Misplaced(
        link.at, "It is not clear whether this is within the operator before it. Add brackets."
    )


def _plain_product(factors: Sequence[Term], links: Sequence[Link]) -> Term:
    first = factors[0]
    if len(factors) == 1 and first.op != "function":
        return first
    return Term("product", first.at, tuple(factors), (Link("*", first.at), *links[1:]))


def _applied(operator: Term, body: Term) -> Term:
    variable, *conditions = operator.args
    if operator.detail in ("grad", "partial"):
        return Term("derivative", operator.at, (body, variable), operator.detail)
    return Term("over", operator.at, (body, *conditions), (operator.detail, variable.detail))


def summed(left: Term, op: str, at: int, right: Term) -> Term:
    """left ± right. If `right` has an index that a sum in `left` binds, it goes within that sum."""
    _refuse_open_derivative(left, at, right)
    rest, terms = left, [(op, at, right)]
    while right.free:
        is_sum = rest.op in ("add", "sub")
        last = rest.args[1] if is_sum else rest
        if right.free & _open_indices(last):
            last = _extended(last, terms[::-1])
            return replace(rest, args=(rest.args[0], last)) if is_sum else last
        if not is_sum:
            break
        terms.append((rest.op, rest.at, last))
        rest = rest.args[0]
    return Term(op, at, (left, right))


def _open_parts(term: Term) -> tuple[Term, ...]:
    """The parts in which a sum may still be open at the end of `term`."""
    if term.op in ("add", "sub"):
        return term.args
    if term.op in ("over", "derivative"):
        return term.args[:1]
    return term.args[-1:] if term.op in ("neg", "product") else ()


def _open_indices(term: Term) -> set[str]:
    return {part.detail[1] for part in postorder(term, _open_parts) if part.op == "over"}


def _extended(term: Term, terms: Sequence[tuple[str, int, Term]]) -> Term:
    """`term` with more terms within the sum that it ends with."""
    if term.op != "over":
        place = 0 if term.op == "derivative" else len(term.args) - 1
        inner = _extended(term.args[place], terms)
        return replace(term, args=(*term.args[:place], inner, *term.args[place + 1 :]))
    body = term.args[0]
    for op, at, right in terms:
        body = summed(body, op, at, right)
    return replace(term, args=(body, *term.args[1:]))


def _refuse_open_derivative(left: Term, at: int, right: Term) -> None:
    """In ∇ₓ x'Ax + b'x, the derivative could be of one term or of both."""
    last = left.args[1] if left.op in ("add", "sub") else left
    while last.op in ("neg", "product"):
        last = last.args[-1]
    if last.op != "derivative":
        return
    while last.args[0].op == "derivative":
        last = last.args[0]
    names = {
        term.detail
        for term in postorder(right, lambda t: () if t.op == "derivative" else t.args)
        if term.op == "name"
    }
    variable = next(term.detail for term in postorder(last.args[1], lambda t: t.args))
    if variable in names and last.args[0].op not in ("group", "apply", "call") and not right.free:
        raise Misplaced(
            at, "It is not clear whether the derivative covers this term too. Add brackets."
        )
