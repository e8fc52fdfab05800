"""Tell a subscript that picks entries, as in x_i or A(1,:), from one that is part of a name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.identifiers import canonical_name, checked_name
from matcalc.symbolic.reading import vocabulary
from matcalc.symbolic.reading.markers import CLOSE, MATLAB_SUBSCRIPT, ONES, SUBSCRIPT
from matcalc.symbolic.reading.mathematics import prefix_operators
from matcalc.symbolic.reading.mathematics.shorthands import without_shorthands
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Pieces, Source, nested, point
from matcalc.symbolic.reading.spelling import spelled_name
from matcalc.symbolic.reading.statement import Statement

_USUAL_INDICES = {*"ijkl"}
_BASE = (
    r"(?P<base>(?<![A-Za-z])[A-Za-z][A-Za-z\d]*+(?:_[A-Za-z]{3,}+(?=_)|_[A-Za-z\d]++(?=\[))*"
    r"|[^\W\d_][\u0300-\u036f]?\d*|(?<=[)\]}]))"
)
"""What a subscript follows: a word such as y_hat, one letter, or, with no text, a bracket."""

_LOWER = rf"\s*_\s*(?P<lower>{nested('{}')}|[a-z]+?(?=[a-z]_)|[a-z]+|\d+)"
_LABEL = r"\^(?P<brace>\{\s*)?[(\[](?P<label>[a-z\d\s+-]+)[)\]](?(brace)\s*\^?(?P<top>[T⊤])?\s*\})"
_BRACKETED = r"(?P<bracket>[(\[])(?P<items>[\w\s,:+*-]+)[)\]]"
_SPECTRA = {"lam": "eigvals", "sigma": "svals"}
# The matrix in the eigenvalue λ_i(A'A), but not the bracket in the product λ_i(A_i x − b_i).
_MATRIX_ARGUMENT = re.compile(
    rf"(?=\(\s*[A-ZΑ-Ωρ](?![^)]*(?:_\{{?[ijkl]|{SUBSCRIPT}))){nested('()')}(?!\s*_)"
)
_POWER_OF_SPECTRUM = (  # σ_i^2(A) is σ_i(A)^2.
    rf"([λσ]_(?:[ijk]|\{{[ijk]\}}))(\^(?:\{{[^{{}}]*\}}|\w))\s*({_MATRIX_ARGUMENT.pattern})"
)
_ARRAY_INDICES = r"\]\s*_\s*(\{[a-z,\s]+\}|[a-z](?![a-z]))"


def marked(statements: Sequence[Statement], scope: Scope) -> tuple[list[Source], list[str]]:
    """The statements with their operators and subscripts marked, and the names that they define.

    Their indices are added to the scope.
    """
    binders = prefix_operators.Binders(scope)
    targets = [_Target.of(statement.target) for statement in statements]
    expressions = []
    for statement, target in zip(statements, targets, strict=True):
        source = prefix_operators.with_derivatives(without_shorthands(statement.expression), scope)
        source = binders.rewrite(source, {*target.letters})
        for found in re.finditer(_ARRAY_INDICES, source.text):  # As in [A[i,j]*x[j]]_{i,j}.
            letters = set(re.findall("[a-z]", found[1]))
            if letters <= prefix_operators.subscript_letters(source.text[: found.start()]):
                scope.indices |= letters
        expressions.append(source)
    names = []
    for place, (statement, target) in enumerate(zip(statements, targets, strict=True)):
        expressions[place], name = _definition(statement, target, expressions[place], scope)
        names.append(name)
    marker = _Marker(scope, {*names})
    return [marker.rewrite(source) for source in expressions], names


class _Target(NamedTuple):
    """The left side of a statement, such as p_{ij}: its stem, and the letters of its subscript."""

    stem: str
    letters: list[str]

    @classmethod
    def of(cls, source: Source | None) -> "_Target":
        pattern = r"(.+?)(?:_\{?|\[)([a-z](?:,?\s*[a-z]){0,2})[}\]]?|(.+)\^\{\(([a-z])\)\}"
        parts = re.fullmatch(pattern, source.text) if source else None
        if not parts:
            return cls(source.text if source else "", [])
        return cls(parts[1] or parts[3], re.findall("[a-z]", parts[2] or parts[4]))


def _definition(
    statement: Statement, target: _Target, expression: Source, scope: Scope
) -> tuple[Source, str]:
    """The expression and name of a statement. p_i = ... defines the array p by its entries."""
    if statement.target is None:
        return expression, ""
    letters, name = {*target.letters}, statement.target.text
    is_indexed = letters and scope.indices and letters <= scope.indices | _USUAL_INDICES
    if is_indexed and letters <= prefix_operators.subscript_letters(expression.text):
        if own := re.search(rf"(?<![A-Za-z]){re.escape(target.stem)}\s*[_\[]", expression.text):
            message = "A recurrence is not read. Write out its steps, each with its own name."
            raise expression.error(own.start(), message)
        scope.indices |= letters
        closing = f"]{SUBSCRIPT}{','.join(target.letters)}{CLOSE}"
        expression, name = expression.rewrite(r"(?s)\A(.+)", ["[(", 1, ")" + closing]), target.stem
    try:
        return expression, checked_name(spelled_name(re.sub(r"\^\{\((\w)\)\}", r"_\1", name)))
    except FormulaError as error:
        if not statement.hoisted:
            return expression, canonical_name(name)
        raise statement.target.error(0, str(error)) from None


def _closing(match: re.Match[str]) -> str:
    """The bracket that a subscript follows; "" if it follows a name."""
    return "" if match["base"] else match.string[match.start() - 1]


class _Marker:
    """Marks the subscripts of one text. `defined` are the names of its parts."""

    def __init__(self, scope: Scope, defined: set[str]) -> None:
        self._scope, self._named = scope, {*scope.declared, *defined}
        self._indices = scope.indices | (_USUAL_INDICES - scope.sizes if scope.indices else set())
        self._spectra: dict[str, int] = {}  # Each index of eigenvalues, and its place as typed.
        self._plain: set[str] = set()  # The indices that are a position by themselves.

    def rewrite(self, source: Source) -> Source:
        source = source.rewrite(_POWER_OF_SPECTRUM, ["(", 1, 3, ")", 2])
        source = source.rewrite(rf"{_BASE}{_BRACKETED}", self._bracketed)
        scripts = rf"{_BASE}(?=\s*[_^])(?:{_LOWER})?(?:{_LABEL})?(?P<call>(?<=[\w}}])\s*(?=\())?"
        source = source.rewrite(scripts, self._scripted)
        for index, at in self._spectra.items():
            # The order of the λ_i(A) matters if i also picks entries, or runs over only some.
            limits = re.findall(rf"\((?:([^()]*) ≤ {index}|{index} ≤ ([^()]*))\)", source.text)
            is_partial = any(low not in ("", "1") or "-" in high for low, high in limits)
            if index in self._plain or is_partial:
                message = (
                    "Authors number these from either end. Write eigvals(A)_i, which ascend, "
                    "or svals(A)_i, which descend."
                )
                raise ParseError(point(source.typed, at, message))
        # f_i(x) is entry i of f(x). `_scripted` has put a CLOSE before each such subscript.
        return source.rewrite(rf"{CLOSE}({SUBSCRIPT}[^{CLOSE}]*{CLOSE})({nested('()')})", [2, 1])

    def _name(self, base: str) -> str:
        """The name that a run of letters ends with: x, for Ax."""
        if spelled_name(base) in self._named or not base:
            return spelled_name(base)
        try:
            return spelled_name(list(vocabulary.split_word(base, 0, self._named))[-1][0])
        except (FormulaError, IndexError):
            return base

    def _is_function(self, name: str) -> bool:
        return self._scope.is_called(name, self._named)

    def _marked(self, items: Sequence[str], opening: str = SUBSCRIPT) -> str:
        items = ["1:end" if item.strip() == ":" else item.strip() for item in items]
        self._plain.update(items)
        self._scope.indices |= self._indices & set(re.findall("[a-z]+", " ".join(items)))
        return f"{opening}{','.join(items)}{CLOSE}"

    def _bracketed(self, source: Source, match: re.Match[str]) -> Pieces:
        """Mark A(1,:), x(2) or x[i], but leave a call or a product such as A(x + y)."""
        text, name = match["items"], self._name(match["base"])
        words = set(re.findall(r"[^\W\d]\w*", text))
        is_call = (
            vocabulary.function_named(name)
            or vocabulary.objection(name)
            or name in self._scope.aliases
        )
        if (match["bracket"] == "(" or name == "sqrt") and (
            is_call or self._is_function(name.rpartition("_")[2] or name)
        ):
            return [0]
        rank = self._scope.rank(name) if name in self._scope.declared else None
        is_number = name in self._scope.sizes or rank == 0
        is_number |= name not in self._named and not vocabulary.conventional_rank(name)
        is_position = words <= {*self._indices, *self._scope.sizes, "end"} and not is_number
        if ":" in text or "end" in words:
            is_position = True
        elif "," not in text and not words & self._indices:
            is_position &= text.strip().isdecimal() or bool(rank and text.strip() in words)
        elif match["bracket"] == "(" and "," not in text:
            is_position &= bool(match["base"])
        if not is_position or (_closing(match) == "}" and ":" not in text):
            return [0]
        if match["bracket"] == "[" and not words & self._indices:
            raise source.error(
                match.start("bracket"),
                "Python counts positions from 0, and all else from 1. Write the whole formula in "
                "Python, or count from 1 and use round brackets, as in x(1).",
            )
        opening = (
            MATLAB_SUBSCRIPT if match["bracket"] == "(" and not words & self._indices else SUBSCRIPT
        )
        return [1, self._marked(text.split(","), opening)]

    def _scripted(self, source: Source, match: re.Match[str]) -> Pieces:
        """Mark x_i, A_{ij}, x^{(i)}_j, X_{:,1} or (Ax)_i, but leave a name such as W_out."""
        base, lower, label = match["base"], match["lower"] or "", match["label"]
        name = self._name(base)
        if lower and spelled_name(f"{name}_{lower}") in self._named:
            return [0]
        items, rest = self._items(source, match, name) if lower else ([], "")
        kept = f"_{lower}" if lower and not items else ""
        upper = match[0][match.start("label") - match.start() :] if label else ""
        if label and self._is_label(match, name):
            if label.strip() in self._indices or not label.strip().isalpha():
                items = [label, *items]
            else:
                kept = f"_{{{label.strip()}{',' + lower.strip('{}') if kept else ''}}}"
            upper = f"^{{{match['top']}}}" if match["top"] else ""
        elif label:
            upper = match[0][match[0].rindex("^", 0, match.start("label") - match.start()) :]
        if not items:
            return [1, kept, upper] if label else [0]
        if name == "delta" and len(items) == 2 and name not in self._named:
            return [" I", self._marked(items), rest, upper]
        takes_matrix = match["call"] == "" and _MATRIX_ARGUMENT.match(source.text, match.end())
        is_spectrum = name in _SPECTRA and name not in self._named and takes_matrix
        if is_spectrum and not upper and not items[1:]:
            self._spectra[items[0]] = source.origins[match.start()]
            self._scope.indices.add(items[0])
            before = base.removesuffix("lambda").removesuffix(name).rstrip("λσ")
            return [f"{before} {_SPECTRA[name]}{CLOSE}{SUBSCRIPT}{items[0]}{CLOSE}"]
        is_call = match["call"] is not None and self._is_function(name) and not upper
        return [1, kept, CLOSE * is_call + self._marked(items), rest, upper]

    def _is_label(self, match: re.Match[str], name: str) -> bool:
        """Whether a bracketed superscript numbers the examples or layers, and is no power."""
        label, scope = match["label"].strip(), self._scope
        if not match["base"] or name == "e" or scope.rank(name) == 0:
            return False
        if re.fullmatch("[a-z]", label) and match["brace"]:
            return True
        is_array = bool(scope.rank(name) or vocabulary.conventional_rank(name))
        return is_array and re.sub(r"[\s\d+-]", "", label) in self._indices and not match["lower"]

    def _items(self, source: Source, match: re.Match[str], name: str) -> tuple[list[str], str]:
        """The positions in a subscript, if it has any, and the letters that only follow it."""
        lower = match["lower"]
        on_bracket = _closing(match) in (")", "]")
        if _closing(match) == "}" or ONES in name or (name == "I" and len(lower) < 4):
            return [], ""
        if lower.isdecimal() or lower[0] == "{":
            text, rest = lower.strip("{} "), ""
        else:  # In LaTeX, x_iw is x_i times w.
            count = next((k for k, x in enumerate(lower) if x not in self._indices), len(lower))
            text, rest = lower[: max(count, 1)], lower[max(count, 1) :]
            if len(rest) > source.is_latex:
                return [], ""
        if re.search(r"_\{?[a-z]", text) and self._indices & {*text}:
            raise source.error(
                match.start("lower"),
                "A position cannot be the entry of another array. To pick entries by their labels, "
                "multiply by a one-hot matrix Y, as in Σ_j Y_ij z_ij.",
            )
        # In a run such as A_{ij}, each character is a position. x_{2i} and (Ax)_{100} have one.
        is_multiple = re.fullmatch(r"\d[a-z]", text) and name.islower()
        is_run = re.fullmatch(r"[a-z\d\s]+", text) and not is_multiple
        is_number = on_bracket and text.isdecimal() and len(text) != 2
        items = [*text.replace(" ", "")] if is_run and not is_number else text.split(",")
        words = set(re.findall("[A-Za-z]+", ",".join(items)))
        is_shifted = self._scope.rank(name) and re.search("[-+]", text)
        if words and words <= self._scope.sizes and (on_bracket or is_shifted):
            return items, rest  # (Ax)_n and x_{n-1} cannot be names.
        if is_run and len(words - self._indices) > (len(items) == 2):
            return [], ""
        return (items, rest) if words & self._indices or ":" in text or on_bracket else ([], "")
