"""The grammar of mathematical text, with MATLAB's precedence."""

from functools import cache
from typing import Any

import lark

from matcalc.errors import ParseError
from matcalc.symbolic.reading.mathematics import operator_scope
from matcalc.symbolic.reading.mathematics.operator_scope import Misplaced
from matcalc.symbolic.reading.mathematics.syntax import Application, Link, Term, call
from matcalc.symbolic.reading.mathematics.tokens import Token
from matcalc.symbolic.reading.source import Source, point

_GRAMMAR = """
?start: sum
?sum: signed | sum SIGN signed -> add
?signed: product | SIGN signed -> sign
product: factor (TIMES operand)*
?operand: factor | SIGN operand -> sign
?factor: postfix | FUNCTION -> function | PREFIX arguments CLOSE -> prefix
?postfix: atom | postfix TRANSPOSE -> transpose | postfix POWER exponent -> power
    | postfix SUBSCRIPT item (COMMA item)* CLOSE -> subscript
?item: sum | sum (COLON sum)+ -> range
?exponent: atom | SIGN exponent -> sign
atom: ATOM | OPEN arguments (SEMICOLON arguments)* CLOSE -> brackets
    | CALL arguments CLOSE -> applied
arguments: argument (COMMA argument)*
?argument: sum | KEYWORD sum -> keyword | sum COMPARE sum -> compare
%declare ATOM OPEN CALL CLOSE FUNCTION KEYWORD COMMA COMPARE SIGN TIMES POWER TRANSPOSE
%declare PREFIX SUBSCRIPT COLON SEMICOLON
"""


@lark.v_args(inline=True)
class _Terms(lark.Transformer):
    """Builds a `Term` as each rule is reduced, so that deep nesting needs no recursion.

    A terminal arrives as Lark's token, whose `value` is our `Token`.
    """

    def atom(self, token: Any) -> Term:
        return token.value.value

    def add(self, left: Term, sign: Any, right: Term) -> Term:
        return operator_scope.summed(
            left, "add" if sign.value.value == "+" else "sub", sign.value.at, right
        )

    def sign(self, sign: Any, operand: Term) -> Term:
        return Term("neg", sign.value.at, (operand,)) if sign.value.value == "-" else operand

    def product(self, first: Term, *rest: Any) -> Term:
        links = (Link(sign.value.value, sign.value.at) for sign in rest[::2])
        return operator_scope.product((first, *rest[1::2]), (Link("*", first.at), *links))

    def prefix(self, opening: Any, arguments: tuple[Term, ...], closing: Any) -> Term:
        return Term("prefix", opening.value.at, arguments, opening.value.value)

    def range(self, *parts: Any) -> Term:
        return Term("range", parts[0].at, parts[::2])

    def subscript(self, array: Term, opening: Any, *rest: Any) -> Term:
        items = rest[::2]
        names = [item.detail for item in items if item.op == "index"]
        is_bracketed = (array.op, array.detail) == ("group", "[")
        if not (is_bracketed and len(names) == len(items) and {*names} <= array.free):
            return Term("subscript", array.at, (array, *items), opening.value.value)
        for name in reversed(names):  # [A_ij x_j]_{ij} is the array of those entries.
            array = Term("over", array.at, (array,), ("array", name))
        return Term("group", array.at, (array,), "(")

    def function(self, token: Any) -> Term:
        name, exponent = token.value.value
        return Term("function", token.value.at, (exponent,) if exponent else (), name)

    def transpose(self, operand: Term, mark: Any) -> Term:
        return Term("transpose", mark.value.at, (operand,), mark.value.value)

    def power(self, base: Term, sign: Any, exponent: Term) -> Term:
        _, operator, at = sign.value
        script = exponent.ungrouped()
        if script.op == "top":
            return Term("transpose", at, (base,), "^T")
        if script.op == "neg" and script.args[0].op == "top":
            return Term("transpose", at, (call("inv", at, base),), "^T")
        is_braced = (exponent.op, exponent.detail) == ("group", "{")
        is_label = is_braced and exponent.args[0].op == "group" and script.op in ("number", "name")
        if is_label and base.op == "name" and base.detail != "e":
            raise Misplaced(
                at,
                "A bracketed superscript is usually a label, such as a layer's number. Write it "
                f"as a subscript, {base.detail}_{script.detail}, or drop the brackets for a power.",
            )
        if operator == "**" and base.op == "power" and base.detail == "**":
            raise Misplaced(at, "Bracket one of these powers: (a**b)**c or a**(b**c).")
        if operator == ".^" and base.op == "bars":  # A power of each entry: |A| is no determinant.
            base = call("abs", base.at, *base.args)
        return Term("power", at, (base, exponent), operator)

    def compare(self, left: Term, sign: Any, right: Term) -> Term:
        return call(sign.value.value, sign.value.at, left, right)

    def keyword(self, name: Any, value: Term) -> Term:
        return Term("keyword", name.value.at, (value,), name.value.value)

    def arguments(self, *parts: Any) -> tuple[Term, ...]:
        return parts[::2]

    def applied(self, opening: Any, arguments: tuple[Term, ...], closing: Any) -> Term:
        _, (name, exponent), at = opening.value
        result = Term("apply" if isinstance(name, Application) else "call", at, arguments, name)
        return Term("power", at, (result, exponent), ".^") if exponent else result

    def brackets(self, opening: Any, *rest: Any) -> Term:
        _, bracket, at = opening.value
        rows = rest[:-1:2]
        subscript = rest[-1].value.value  # A closing bracket carries it, as in ‖x‖_1.
        contents = sum(rows, ())
        if bracket == "[" and len(contents) > 1:
            return Term("blocks", at, contents, tuple(map(len, rows)))
        if bracket in "⟨<":
            if len(contents) != 2 or subscript not in (None, "F", "2"):
                raise Misplaced(at, "Angle brackets hold a plain inner product, as in <x, y>.")
            return call("frobenius", at, *contents)
        if len(contents) > 1:
            raise Misplaced(
                at,
                "A list in these brackets is not read. Write blocks as [A, B], an inner product as "
                "<x, y> and decimals as 0.5, or declare a function, as in "
                'h="scalar, scalar -> scalar".',
            )
        if bracket == "‖":
            subscript = "inf" if subscript == "∞" else subscript
            kind = "name" if subscript in ("p", "q", "r") else "string"
            order = [] if subscript is None else [Term(kind, rest[-1].value.at, (), subscript)]
            return call("norm", at, *contents, *order)
        return Term("bars" if bracket == "|" else "group", at, contents, bracket)


class _ReadyTokens(lark.lexer.Lexer):
    """Passes on tokens that are already cut."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: list[Token]) -> Any:  # type: ignore[override]
        return (lark.Token(token.kind, token) for token in tokens)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", lexer=_ReadyTokens, transformer=_Terms())


def parse_tokens(tokens: list[Token], source: Source) -> Term:
    """The syntax tree of one expression."""
    try:
        return _parser().parse(tokens)  # type: ignore[return-value]
    except Misplaced as error:
        at, message = error.args
    except lark.UnexpectedToken as error:
        if error.token.type == "$END":
            at, message = source.origins[-1], "The formula ends too soon. Add the last operand."
        else:
            token = error.token.value
            at, message = token.at, _complaint(token, tokens[: tokens.index(token)])
    raise ParseError(point(source.typed, at, message))


def _complaint(token: Token, before: list[Token]) -> str:
    if token.kind == "COMMA" and before and before[-1].kind in ("ATOM", "CLOSE", "TRANSPOSE"):
        return "A comma separates a function's arguments. Give one formula; write decimals as 0.5."
    if token.kind == "COMPARE":
        return "A comparison has two sides and its own brackets, as in (x > 0) .* (x < 1)."
    if before and before[-1].kind == "FUNCTION":
        return f"{before[-1].value[0]} is a function. Write its argument in brackets after it."
    return "A symbol, a number or an opening bracket is needed here."
