"""Multiply out a row of factors, refusing one that readers would group in different ways."""

import re
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.syntax import GLUED, SPACED, Term
from matcalc.symbolic.reading.vocabulary import stem

_USUALLY_FUNCTIONS = {"sigma": "sigmoid", "Phi": "normcdf", "psi": "digamma", "Psi": "digamma"}
_USUALLY_FUNCTIONS |= {"Gamma": "tgamma"} | dict.fromkeys(("zeta", "h", "l"), "tanh")
_OF_A_SPECTRUM = r"rho|kappa|lam.+"  # ρ(A) is a spectral radius, and λ₁(A) an eigenvalue.


class Factor(NamedTuple):
    """A factor as written and as built, with the operator before it and that operator's place."""

    operator: str
    at: int
    term: Term
    node: Node

    @property
    def adjoins(self) -> bool:
        """Whether it follows the previous factor with no operator."""
        return self.operator in (GLUED, SPACED)


def _centred_dot(left: Node, right: Node) -> Node:
    if left.ndim == right.ndim == 1 and left.row == right.row:
        return calls.frobenius(left, right)
    return ops.matmul(left, right)


def _bullet(left: Node, right: Node) -> Node:
    if left.ndim == right.ndim == 2:
        raise ParseError("Write A*B for the matrix product, or <A, B> for the inner product.")
    return _centred_dot(left, right)


def _times(left: Node, right: Node) -> Node:
    is_cross = left.ndim == right.ndim == 1 and left.row == right.row
    return apply("cross", left, right) if is_cross else ops.matmul(left, right)


def _left_divide(left: Node, right: Node) -> Node:
    return apply("solve", left, right) if left.ndim else ops.div(right, left)


_OPERATORS: dict[str, Callable[[Node, Node], Node]] = {
    GLUED: ops.matmul,
    SPACED: ops.matmul,
    "*": ops.matmul,
    "·": _centred_dot,
    "•": _bullet,
    "×": _times,
    "@": calls.dot,
    "/": calls.divide,
    "\\": _left_divide,
    ".*": ops.mul,
    "./": ops.div,
    "⊗": lambda left, right: apply("kron", left, right),
}


def multiply(reader: TermReader, factors: list[Factor]) -> Node:
    """The value of a product."""
    factors = _apply_functions(reader, _with_ones(reader, _with_adjoints(factors)))
    factors = _with_whole_denominators(reader, factors)
    for position in range(1, len(factors)):
        reader.at = factors[position].at
        if factors[position].adjoins:
            _refuse_lookalike(reader, factors, position)
            if factors[position - 1].operator in ("/", "./"):
                _refuse_open_denominator(factors, position)
    return _from_left(reader, factors)


def _with_whole_denominators(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """No one divides by a row, so the denominator of x'Ax/x'x is all of x'x."""
    for start, factor in enumerate(factors):
        if factor.operator != "/" or not factor.node.row:
            continue
        run = factors[start : _run_end(factors, start)]
        if [part for part in run[1:] if part.node.ndim == 1] == run[-1:]:
            below = multiply(reader, [factor._replace(operator="*"), *run[1:]])
            return [*factors[:start], factor._replace(node=below), *factors[start + len(run) :]]
    return factors


def _run_end(factors: list[Factor], start: int) -> int:
    """Where the factors that stand side by side from `start` end."""
    end = start + 1
    while end < len(factors) and factors[end].adjoins:
        end += 1
    return end


def _from_left(reader: TermReader, factors: list[Factor]) -> Node:
    total = factors[0].node
    waiting: list[tuple[Node, Factor]] = []
    position = 1
    while position < len(factors):
        factor, end = factors[position], position + 1
        if factor.operator in ("·", "•", ".*", "⊗", "\\") or _is_cross(total, factor):
            end = _run_end(factors, position)
        if end > position + 1:
            total = _join_run(reader, total, factors[position:end])
        elif (
            factor.operator in (GLUED, SPACED, "*")
            and factor.node.row
            and (total.row or total.ndim == 2)
        ):
            # In A*x'*y, the row can only begin an inner product.
            waiting.append((total, factor))
            total = factor.node
        else:
            total = _join(reader, total, factor)
        while waiting and not total.ndim:
            total = reader.apply(ops.mul, waiting.pop()[0], total)
        position = end
    return _join(reader, *waiting[0]) if waiting else total


def _is_cross(left: Node, factor: Factor) -> bool:
    return factor.operator == "×" and left.ndim == 1 and not left.row


def _join(reader: TermReader, left: Node, factor: Factor) -> Node:
    reader.at = factor.at
    if factor.operator == "*" and left.ndim and factor.node.ndim:
        reader.matrix_products.append(factor.at)
    if (left.op, factor.node.op) == ("kron", "vec"):
        # kron(A, B)*vec(X) is vec(B*X*A'), which says how the undeclared sizes pair up.
        def unstacked() -> Node:
            half = reader.apply(ops.matmul, left.args[1], factor.node.args[0])
            return reader.apply(ops.matmul, half, ops.transpose(left.args[0]))

        if reader.fits(unstacked):
            unstacked()
    return reader.apply(_OPERATORS[factor.operator], left, factor.node)


def _join_run(reader: TermReader, left: Node, run: list[Factor]) -> Node:
    """In `y ⊙ Xw` the operator may take all of Xw or only X. The shapes must say which."""
    first = run[0]

    def whole() -> Node:
        return _join(reader, left, first._replace(node=_from_left(reader, run)))

    def stepwise() -> Node:
        return _from_left(reader, [first._replace(node=_join(reader, left, first)), *run[1:]])

    if not reader.fits(whole):
        return stepwise()
    differs = left.ndim and first.node.ndim and any(factor.node.ndim for factor in run[1:])
    if differs and first.operator in (".*", "⊗") and reader.fits(stepwise):
        reader.at = first.at
        a, sign, b, c = brief(left), first.operator, brief(first.node), brief(run[1].node)
        raise ParseError(
            f"This has two readings. Write ({a} {sign} {b})*{c} or {a} {sign} ({b}*{c})."
        )
    return whole()


def _with_adjoints(factors: list[Factor]) -> list[Factor]:
    """A vector x^* is a row where only that fits, as in x^* A x and x x^*."""
    result = list(factors)
    for position, factor in enumerate(factors):
        if factor.term.op == "transpose" and factor.term.detail == "*" and factor.node.ndim == 1:
            following = factors[position + 1 : position + 2]
            leads = any(
                f.operator in (GLUED, SPACED, "*") and f.node.ndim and not f.node.row
                for f in following
            )
            before = factors[position - 1].node
            ends = (
                position
                and factor.operator in (GLUED, SPACED, "*")
                and before.ndim == 1
                and not before.row
            )
            result[position] = (
                factor._replace(node=ops.transpose(factor.node)) if leads or ends else factor
            )
    return result


def _is_row_of_ones(factor: Factor) -> bool:
    return factor.term.op == "transpose" and factor.term.args[0].op == "ones"


def _with_ones(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """Read a 1 as a vector of ones where no one would write the number: x'1, 1 b', 1'*A*1."""
    has_row_of_ones = any(map(_is_row_of_ones, factors))
    result = list(factors)
    for position, factor in enumerate(factors):
        following = factors[position + 1 : position + 2]
        if factor.term.is_number(1):
            multiplies = factor.adjoins or (has_row_of_ones and factor.operator == "*")
            ends = position and multiplies and factors[position - 1].node.ndim
            begins = following and following[0].node.row and factor.operator != "/"
            if ends or (begins and (following[0].adjoins or _is_row_of_ones(following[0]))):
                result[position] = factor._replace(
                    term=Term("ones", factor.term.at), node=reader.ones(factor.term)
                )
        name = factor.term.detail if reader.is_conventional(factor.term) else ""
        if has_row_of_ones and not following and factor.adjoins and name[1:] == "1":
            reader.at = factor.at
            raise ParseError(
                f"{name} could be one symbol, or {name[0]} times a vector of ones. Write "
                f"{name[0]} 1 for the product, or declare {name}."
            )
    return result


def _apply_functions(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """Give each function without brackets, as in `log det A`, its argument."""
    factors = list(factors)
    for position in reversed(range(len(factors))):
        function = factors[position]
        if function.term.op != "function":
            continue
        reader.at, name = function.term.at, function.term.detail
        end = position + 1
        if end == len(factors) or not factors[end].adjoins:
            raise ParseError(f"{name} is a function. Write its argument in brackets after it.")
        end += 1
        while end < len(factors) and factors[end].adjoins and not _is_named_call(factors[end]):
            end += 1
        argument = factors[position + 1 : end]
        _refuse_open_argument(name, argument, factors[end : end + 1])
        node = multiply(reader, argument)
        reader.at = function.term.at
        node = reader.function(name, [node], {}, function.term.at)
        for exponent in function.term.args:
            node = reader.apply(ops.power, node, nodes.number(exponent.detail))
        term = Term("call", function.term.at, (), name)
        factors[position:end] = [function._replace(term=term, node=node)]
    return factors


def _is_named_call(factor: Factor) -> bool:
    is_call = factor.term.op == "call" and factor.term.detail not in ("frac", "norm", "frobenius")
    return is_call or factor.term.op in ("over", "apply")


def _refuse_open_argument(name: str, argument: list[Factor], after: list[Factor]) -> None:
    first, rest = argument[0], argument[1:]
    if rest:
        is_unit = all(factor.operator == GLUED for factor in rest) and first.term.op != "call"
        is_constant = all(_is_coefficient(factor.node) for factor in argument)
        if name == "sqrt" or not (name == "tr" or is_unit or is_constant or first.node.row):
            _refuse_reach(name, first, rest[0], "*")
    if after and not after[0].adjoins and not _is_named_call(after[0]):
        scales = name == "tr" and not after[0].node.ndim
        if not scales and name != "sqrt":
            _refuse_reach(name, argument[-1], after[0], after[0].operator)


def _refuse_reach(name: str, inside: Factor, outside: Factor, operator: str) -> NoReturn:
    a, b = brief(inside.node), brief(outside.node)
    raise ParseError(
        f"It is not clear how far {name} reaches. Write {name}({a}){operator}{b} or "
        f"{name}({a}{operator}{b})."
    )


def _is_coefficient(node: Node) -> bool:
    """Whether `node` is short and made of numbers and scalar symbols only."""
    return node.length < 30 and not any(part.ndim for part in nodes.walk(node))


def _refuse_lookalike(reader: TermReader, factors: list[Factor], position: int) -> None:
    """Refuse neighbours that look like something other than a product."""
    left, right = factors[position - 1], factors[position]
    term = right.term
    while term.op in ("power", "transpose"):
        term = term.args[0]
    if term.op == "group" and term.detail != "{":
        _refuse_call_or_index(reader, left, term, right)
    is_last = position + 1 == _run_end(factors, position - 1) if term.is_number() else False
    is_stray = term.is_number() and (
        is_last or left.term.is_number() or not _is_coefficient(left.node)
    )
    if is_stray or (left.term.detail == "norm" and term.detail == "F" and right.operator == GLUED):
        raise ParseError(
            "After a factor, this may be an exponent or subscript that was flattened in "
            "pasting. Write ^ for a power, _ for a subscript, or * for a product."
        )
    if left.term.is_number(1) and left.operator == "*":
        raise ParseError(
            "The 1 before this factor may be part of an exponent that was flattened in pasting. "
            "Write A^-1 for an inverse, or ones(n) for a vector of ones."
        )
    is_fraction = term.op == "call" and term.detail == "frac"
    if is_fraction and all(part.is_number() for part in (left.term, *term.args)):
        raise ParseError("This could be a mixed number or a product. Write + or * here.")
    power = left.term.args[0] if left.term.op == "transpose" else left.term
    if power.op == "power" and right.operator == GLUED and reader.is_exponential(power):
        exponent = power.args[1].args[0] if power.args[1].op == "neg" else power.args[1]
        if exponent.op != "group":
            raise ParseError("It is not clear where the exponent ends. Write e^(a*b) or e^(a)*b.")


def _refuse_call_or_index(reader: TermReader, left: Factor, group: Term, right: Factor) -> None:
    primed = left.term.op == "transpose" and left.term.detail == "'"
    head = left.term.args[0] if primed else left.term
    name = head.detail if reader.is_conventional(head) else ""
    content = group.args[0]
    # No one brackets a lone symbol in a product, so R(w) is a function too.
    takes_symbol = name and not primed and content.op == "name"
    is_spectral = re.fullmatch(_OF_A_SPECTRUM, name) and reader.could_be_square(right.node)
    is_extreme = name.endswith(("_min", "_max"))
    is_function = stem(name) in _USUALLY_FUNCTIONS or takes_symbol or is_spectral or is_extreme
    if is_function and (group.detail == "(" or is_extreme):
        reader.at = head.at
        example = _USUALLY_FUNCTIONS.get(stem(name), "tanh")
        raise ParseError(
            f"{name}(...) could be a function or a product. Declare a function, as in "
            f'{name}="{example}" or {name}="vector -> scalar", or write {brief(left.node)}*(...) '
            "for the product."
        )
    if name == "E" and group.detail == "[":
        raise ParseError("Expectations are not read. Write mean(x), or E*x for a product.")
    is_index = content.op == "name" and (
        content.detail in ("i", "j") or (left.node.ndim and not right.node.ndim)
    )
    if (content.is_number() and not left.term.is_number()) or (is_index and head.op == "name"):
        raise ParseError(
            "This could be an index, an argument or an equation's number. Write x(1) or x_i for an "
            "entry, or * for a product."
        )


def _refuse_open_denominator(factors: list[Factor], position: int) -> None:
    """`1/2 x'x` is half of x'x, but `a/2n` could be read either way."""
    below, following = factors[position - 1], factors[position]
    above = factors[: position - 1]
    if not below.node.ndim:
        if following.node.ndim and not following.node.row:
            return
        if all(_is_coefficient(factor.node) for factor in (*above[-3:], below)):
            if not _is_coefficient(following.node):
                return
            scales_more = below.term.is_number() and position + 1 < len(factors)
            if following.operator == SPACED and (scales_more or following.term.op == "call"):
                return
    a = brief(above[0].node) if len(above) == 1 and above[0].node.length == 1 else "..."
    b, c = (
        f"({brief(factor.node)})" if factor.node.op in ("add", "sub") else brief(factor.node)
        for factor in (below, following)
    )
    raise ParseError(
        f"It is not clear where the denominator ends. Write {a}/({b}*{c}) or ({a}/{b})*{c}."
    )
