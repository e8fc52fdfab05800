"""Find the formula in a pasted line: after `f(x) =`, before the full stop, and around `where`."""

import re
from collections.abc import Iterator

from matcalc.errors import FormulaError
from matcalc.symbolic.identifiers import checked_name
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.spelling import BREAK, FRACTION, spelled_name
from matcalc.symbolic.reading.vocabulary import function_named

_HEADERS = (
    r"^\s*(?:def \w+\([^()]*\)\s*:)?\s*return\b"
    r"|^\s*(?:\w+\s*=\s*)?(?:lambda\b[\w\s,]*:|@\([\w\s,]*\))"
)
_SCRIPTS = r"(?:\s*[_^]\s*(?:\{[^{}]*\}|\w+)|\d+|'+)*+"
_LABEL = re.compile(
    rf"(?P<name>[^\W\d_][\u0300-\u036f]?|[A-Za-z]\w\w+|d\w){_SCRIPTS}\s*(?P<arguments>[(\[][^-+*/=]*[)\]])?"
    rf"|-?\s*{BREAK}?(?:log|ln)[\s{BREAK}]*[pqPL]{_SCRIPTS}\s*\([^-+*/=]*\)"  # A log-likelihood.
    rf"|(?:∇|∂|{FRACTION}\s*\{{\s*[∂d]|d\w+\s*/\s*d|grad\b)[^=]*"
)
_NEXT_DEFINITION = r"(?:[,;]\s*(?:and\b)?|\band\b)(?![^<=]*(?<!\s)>)"  # Not the comma of <x, y>.


def split_statement(source: Source) -> tuple[Source, dict[str, Source]]:
    """Return the expression, and the definitions that follow `where`."""
    source = _trimmed(source.rewrite(_HEADERS, []))
    where = re.search(r"(?<!\w)(?<!\w\.)where(?![\w(])", source.text)
    body = _without_label(_trimmed(source.part(0, where.start() if where else None)))
    if not body.text:
        raise body.error(0, "The formula is empty. Write one such as x'*A*x.")
    definitions: dict[str, Source] = {}
    if where:
        rest = source.part(where.end())
        separators = list(_outside_brackets(rest.text, _NEXT_DEFINITION))
        starts = [0, *(separator.end() for separator in separators)]
        ends = [*(separator.start() for separator in separators), None]
        for start, end in zip(starts, ends, strict=True):
            _define(rest.part(start, end), definitions)
    return body, definitions


def _trimmed(source: Source) -> Source:
    return source.part(0, len(source.text.rstrip(" \n.,;")))


def _outside_brackets(text: str, pattern: str) -> Iterator[re.Match[str]]:
    depth = 0
    for match in re.finditer(rf"(?P<open>[(\[{{⟨])|(?P<close>[)\]}}⟩])|{pattern}", text):
        if match.lastgroup:
            depth += 1 if match.lastgroup == "open" else -1
        elif depth <= 0:
            yield match


def _without_label(source: Source) -> Source:
    """Drop `f(x) =`. The left side of a true equation, such as `Ax = b`, stays to be refused."""
    equals = next(_outside_brackets(source.text, ":?=(?!=)"), None)
    if equals is None or not (label := _LABEL.fullmatch(source.text[: equals.start()].strip())):
        return source
    name, body = label["name"], source.part(equals.end())
    if name and label["arguments"] and function_named(name):
        return source
    if name and not label["arguments"] and re.search("['^]", label[0]):
        return source
    return body


def _define(clause: Source, definitions: dict[str, Source]) -> None:
    parts = re.match(r"([^\W\d_][\w{}\u0300-\u036f]*)\s*:?=\s*(?=\S)", clause.text)
    if not parts:
        raise clause.error(
            0,
            "After where come definitions such as r = X*w - y. What a symbol is goes in its "
            'declaration, such as A="symmetric(n)".',
        )
    try:
        name = checked_name(spelled_name(parts[1]))
    except FormulaError as error:
        raise clause.error(0, str(error)) from None
    if name in definitions:
        raise clause.error(0, f"{name} is defined twice. Give each part its own name.")
    definitions[name] = clause.part(parts.end())
