"""Cut a pasted text into statements: its assignments, and the parts named after `where`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from matcalc.symbolic.reading.markers import BREAK, FRACTION
from matcalc.symbolic.reading.source import Pieces, Source
from matcalc.symbolic.reading.vocabulary import function_named

_HEADERS = (  # What surrounds a formula in pasted code: imports, docstrings and signatures.
    r"(?m)^[ \t]*(?:import [\w., ]+|from [\w.]+ import [\w., ]+"
    r"|@[\w.]+|function\b[^\n]*\)|end)[ \t]*$"
    r'''|\A\s*def \w+\([^()]*\)[^:\n]*:|"""[^"]*"""'''
    r"|\A\s*(?:\w+\s*=\s*)?(?:lambda\b[\w\s,]*:|@\([\w\s,]*\))"
)
_SCRIPTS = r"(?:\s*[_^]\s*(?:\{[^{}]*\}|\w+)|\d+|'+)*+"
_LABEL = re.compile(  # A left side that only names the formula: f(x), log p(y | X) or ∂f/∂x.
    rf"(?P<name>[^\W\d_][\u0300-\u036f]?|[A-Za-z]\w\w+|d\w){_SCRIPTS}\s*(?P<arguments>[(\[][^-+*/=]*[)\]])?"
    rf"|-?\s*{BREAK}?(?:log|ln)[\s{BREAK}]*[pqPL]{_SCRIPTS}\s*\([^-+*/=]*\)"  # A log-likelihood.
    rf"|(?:∇|∂|{FRACTION}\s*\{{\s*[∂d]|d\w+\s*/\s*d|grad\b)[^=]*"
)
_NAME = r"[^\W\d_][\w\u0300-\u036f]*+(?:(?<=_)\{[^{}=]*\})?(?:\^\{\(\w\)\}|\[\w(?:,\s*\w)*\])?"
_TARGET = rf"(?P<target>{_NAME})\s*(?P<update>[-+*/@]?):?=(?!=)"
_UNPACKING = r"(?m)^[ \t]*(\w+(?:[ \t]*,[ \t]*\w+)+)[ \t]*=(?!=)([^\n]*)"
_WHERE = r"(?<!\w)(?<!\w\.)(?:where|with)(?![\w(])"
# Between statements. An assignment or `return` follows it, and it is not the comma of <x, y>.
_SEPARATOR = (
    rf"(?:[,;\n]|\band\b)(?:[\s,;]|and\b)*+(?![^<=]*(?<!\s)>)"
    rf"(?={_NAME}(?:\([^()=]*\))?\s*[-+*/@:]?=(?!=)|return\b)"
)
# Before a final expression that is not an assignment.
_LAST_LINE = r"(?<=[\w)\]';])[ \t]*[\n;]\s*(?=[\w(‖|])"


class Statement(NamedTuple):
    """An expression, and the name on its left if it has one.

    Those after `where` are `hoisted`: the statements before them can use their names.
    """

    target: Source | None
    expression: Source
    hoisted: bool = False
    is_update: bool = False  # As in x += y.


def split_statements(source: Source) -> list[Statement]:
    """The statements in the order of the text."""
    source = _trimmed(source.rewrite(_HEADERS, []).rewrite(_UNPACKING, _unpacked))
    where = next(_outside_brackets(source.text, _WHERE), None)
    lines = _clauses(_trimmed(source.part(0, where.start() if where else None)))
    if not source.is_latex and re.match(_TARGET, lines[-1].text) and "return" not in source.text:
        lines[-1:] = _cut(lines[-1], list(_outside_brackets(lines[-1].text, _LAST_LINE))[-1:])
    statements = [_statement(line, is_alone=len(lines) == 1) for line in lines]
    for clause in _clauses(source.part(where.end())) if where else ():
        statements.append(_statement(clause, is_alone=False)._replace(hoisted=True))
        if statements[-1].target is None:
            raise clause.error(
                0,
                "After where come definitions such as r = X*w - y. What a symbol is goes in its "
                'declaration, such as A="symmetric(n)".',
            )
    for statement in statements:
        if not statement.expression.text:
            raise statement.expression.error(0, "The formula is empty. Write one such as x'*A*x.")
    return statements


def _unpacked(source: Source, match: re.Match[str]) -> Pieces:
    """`u, v = u + v, u - v` as one line for the whole right side, and then one for each name."""
    if source.is_latex:
        return [0]
    whole = f"unpacked{match.start()}"
    names = enumerate(re.findall(r"\w+", match[1]))
    return [f"{whole} = (", 2, ")\n", *(f"{x} = {whole}[{k}]\n" for k, x in names if x != "_")]


def _trimmed(source: Source) -> Source:
    return source.part(0, len(source.text.rstrip(" \n.,;")))


def _outside_brackets(text: str, pattern: str) -> Iterator[re.Match[str]]:
    depth = 0
    for match in re.finditer(rf"(?P<open>[(\[{{⟨])|(?P<close>[)\]}}⟩])|{pattern}", text):
        if match.lastgroup:
            depth += 1 if match.lastgroup == "open" else -1
        elif depth <= 0:
            yield match


def _clauses(source: Source) -> list[Source]:
    return _cut(source, list(_outside_brackets(source.text, _SEPARATOR)))


def _cut(source: Source, separators: list[re.Match[str]]) -> list[Source]:
    starts = [0, *(separator.end() for separator in separators)]
    ends = [*(separator.start() for separator in separators), None]
    return [_trimmed(source.part(start, end)) for start, end in zip(starts, ends, strict=True)]


def _statement(line: Source, is_alone: bool) -> Statement:
    """Split a line at its `=`. A lone equation such as `Ax = b` stays whole, and is refused."""
    line = line.rewrite(r"\n", [" "]) if line.is_latex else line
    labelled = _without_label(line.rewrite(r"\Areturn\b", []).part(0))
    target = re.match(_TARGET, line.text)
    if not target or (is_alone and labelled.text == line.text):
        return Statement(None, labelled)
    if target["update"]:
        expression = line.rewrite(rf"(?s)\A{_TARGET}(.*)", [1, " ", 2, " (", 3, ")"])
        return Statement(line.part(0, target.end(1)), expression, is_update=True)
    return Statement(line.part(0, target.end(1)), line.part(target.end()))


def _without_label(source: Source) -> Source:
    """Drop `f(x) =`."""
    equals = next(_outside_brackets(source.text, ":?=(?!=)"), None)
    if equals is None or not (label := _LABEL.fullmatch(source.text[: equals.start()].strip())):
        return source
    name, body = label["name"], source.part(equals.end())
    if name and label["arguments"] and function_named(name):
        return source
    if name and not label["arguments"] and re.search("['^]", label[0]):
        return source
    return body
