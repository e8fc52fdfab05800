"""Refuse neighbouring factors that look like something other than a product."""

import re
from typing import NoReturn

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.reading.indexing import affine
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.syntax import (
    GLUED,
    SPACED,
    Factor,
    Term,
    is_named_call,
    run_end,
)
from matcalc.symbolic.reading.vocabulary import stem

_USUALLY_FUNCTIONS = {"sigma": "sigmoid", "Phi": "normcdf", "psi": "digamma", "Psi": "digamma"}
_USUALLY_FUNCTIONS |= {"Gamma": "tgamma"} | dict.fromkeys(("zeta", "h", "l"), "tanh")
_OF_A_SPECTRUM = r"rho|kappa|lam.+"  # ρ(A) is a spectral radius, and λ₁(A) an eigenvalue.


def refuse_open_argument(name: str, argument: list[Factor], after: list[Factor]) -> None:
    """Refuse `det A B` and `log t / 2`, in which the function's argument has no clear end."""
    first, rest = argument[0], argument[1:]
    if rest:
        is_one_word = all(factor.operator == GLUED for factor in rest) and first.term.op != "call"
        is_constant = all(_is_coefficient(factor.node) for factor in argument)
        if name == "sqrt" or not (name == "tr" or is_one_word or is_constant or first.node.row):
            _refuse_reach(name, first, rest[0], "*")
    if after and not after[0].adjoins and not is_named_call(after[0]):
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


def refuse_lookalike(reader: TermReader, factors: list[Factor], position: int) -> None:
    """Refuse a factor that may be an index, an argument or an exponent of the one before it."""
    left, right = factors[position - 1], factors[position]
    term = right.term
    while term.op in ("power", "transpose"):
        term = term.args[0]
    listed = term.ungrouped()
    is_list = listed.op == "blocks" and all(cell.is_number() for cell in listed.args)
    if is_list and right.operator == GLUED and left.node.ndim == 1 and not left.node.row:
        raise ParseError("A list of positions is not read. Write the entries, as in [x(1); x(3)].")
    if term.op == "group" and term.detail != "{":
        _refuse_call_or_index(reader, left, term, right)
    is_stray = term.is_number() and (  # A number after a factor, as in ||u||2.
        position + 1 == run_end(factors, position - 1)
        or left.term.is_number()
        or not _is_coefficient(left.node)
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
    # R(w) is probably a call: a product would be written Rw.
    takes_symbol = name and not primed and content.op in ("name", "subscript")
    is_spectral = re.fullmatch(_OF_A_SPECTRUM, name) and reader.could_be_square(right.node)
    is_extreme = name.endswith(("_min", "_max"))
    is_loss_or_mean = stem(name) in ("rho", "mu") and bool(group.free)  # As in Σᵢ ρ(yᵢ − xᵢ'w).
    is_usual = stem(name) in _USUALLY_FUNCTIONS
    is_function = is_usual or takes_symbol or is_spectral or is_extreme or is_loss_or_mean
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
    follows_vector = head.op == "name" and left.node.ndim == 1 and right.operator == GLUED
    if follows_vector and content.op in ("add", "sub") and affine(right.node):
        vector, size = brief(left.node), brief(right.node)
        raise ParseError(
            f"This could be an entry or a product. Write {vector}_{{{size}}} or {vector}*({size})."
        )
    is_index = content.op == "name" and (
        content.detail in ("i", "j") or (left.node.ndim and not right.node.ndim)
    )
    if (content.is_number() and not left.term.is_number()) or (is_index and head.op == "name"):
        raise ParseError(
            "This could be an index, an argument or an equation's number. Write x(1) or x_i for an "
            "entry, or * for a product."
        )


def refuse_open_denominator(factors: list[Factor], position: int) -> None:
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
