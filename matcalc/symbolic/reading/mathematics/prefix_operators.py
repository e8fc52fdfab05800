"""Rewrite the operators that stand before their operand, Σ, ∏, ∇ and ∂/∂x, in one form.

Σ_{1≤i<j≤n} becomes one operator for each index, with its conditions: sum[i, 1≤i] sum[j, i<j, j≤n].
"""

import re
from collections.abc import Container

from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.markers import BREAK, CLOSE, FRACTION, PREFIX
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Pieces, Source, nested

_BRACES, _PARENTHESES = nested("{}"), nested("()")
_LOWER = rf"\s*_\s*(?:{_BRACES}|{_PARENTHESES}|[ijkl]{{2,3}}(?!\w)|[a-z](?:=\d+)?)"
_UPPER = rf"\s*\^\s*(?:{_BRACES}|{_PARENTHESES}|\d+|[A-Za-z])"
_BINDER = (
    rf"(?P<sign>[∑∏ΣΠ]|(?<![A-Za-z_])(?:[sS]um|prod|max|min)(?=\s*_))"
    rf"(?P<before>{_UPPER}(?=\s*_))?(?P<lower>{_LOWER})?(?(lower)(?P<upper>{_UPPER})?)"
)
_OPERATIONS = {"∑": "sum", "Σ": "sum", "Sum": "sum", "∏": "prod", "Π": "prod"}
_DOTS = r"(?::|\.\.\.?|,(?:\s*\d,)?\s*(?:…|\.\.\.)\s*,?)"
RELATION = r"(<=|>=|!=|~=|==|[<>≤≥≠=])"
_SUBSCRIPTS = (
    r"_\s*\{([^{}]*)\}|_\s*([a-z]{1,3})"  # x_{i+1} and x_i.
    r"|\^\{?[(\[]([^()\[\]]*)|(?<=[\w)\]])[(\[]([a-z\d\s,:+-]*)[)\]]"  # x^{(i)} and x[i].
)
_FARTHEST_USE = 2000  # Characters after a sum in which its index is looked for.

_ASCII_GREEK = r"[a-z]{2,}(?=\s)|[A-Z][a-z]{2,}(?=\s)"
_VARIABLE = r"[^\W\d_][\w\u0300-\u036f]*+(?:(?<=_)\{[^{}]*\})?"
_POWER = r"(?:'|\s*\^\s*(?:\{[^{}]*\}|[\w⊤]))?"
_SECOND = r"(?P<second>\^\{?2\}?)?"


def without_limits(text: str) -> str:
    """The text without its sums' signs and limits, whose ^H is no conjugate transpose."""
    return re.sub(_BINDER, " ", text)


def subscript_letters(text: str) -> set[str]:
    """The letters that occur in subscripts, other than those of a sum."""
    text = re.sub(
        _BINDER, lambda match: match[0] * (match["sign"] in "ΣΠ" and "=" not in match[0]), text
    )
    return {
        letter
        for found in re.findall(_SUBSCRIPTS, text)
        for letter in re.findall("[a-z]", "".join(found))
    }


class Binders:
    """Rewrites the sums of one text. It adds their indices to the scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._open: list[set[str]] = []  # The indices in force, within each open bracket.
        self._end = 0  # Of the last sum's sign and limits.

    def rewrite(self, source: Source, free: set[str]) -> Source:
        """`free` are the indices of the name that the text defines."""
        if not re.search(r"[∑∏ΣΠ]|(?:um|prod|max|min)\s*_", source.text):
            return source
        self._open, self._end = [free, set()], 0
        signs = r"(?P<open>[(\[{⟨])|(?P<close>[)\]}⟩])|(?P<term>(?<![\^*/])[-+])"
        return source.rewrite(f"{_BINDER}|{signs}", self._rewritten)

    def _rewritten(self, source: Source, match: re.Match[str]) -> Pieces:
        if match["sign"]:
            return self._binder(source, match)
        if match["close"] and len(self._open) > 2:
            self._open.pop()
        elif match["open"]:
            self._open.append(set())
        elif match["term"] and source.text[self._end : match.start()].strip():
            self._open[-1] = set()
        return [0]

    def _binder(self, source: Source, match: re.Match[str]) -> Pieces:
        sign, in_force = match["sign"], set[str]().union(*self._open)
        lower, upper = _content(match["lower"]), _content(match["upper"] or match["before"])
        later = subscript_letters(source.text[match.end() :][:_FARTHEST_USE])
        if not self._is_operator(source, match, lower, later - in_force):
            return [0]
        if not lower:
            lower = next((i for i in "ijk" if i in later - in_force), "")
        names, conditions = self._indices_and_conditions(lower, in_force, later)
        if not names:
            raise source.error(
                match.start(),
                "A sum needs an index, as in Σ_i, Σ_{i=1}^n or Σ_{i<j}. Sums over a set are not "
                "read: multiply by a vector of zeros and ones. sum(x) adds the entries of x.",
            )
        uppers = upper.split(",") if upper.count(",") + 1 == len(names) else [upper] * len(names)
        conditions += [f"{name} ≤ {last}" for name, last in zip(names, uppers, strict=True) if last]
        self._open[-1] |= {*names}
        self._end = match.end()
        self._scope.indices.update(names)
        own: dict[str, list[str]] = {name: [] for name in names}
        for condition in conditions:
            words = re.findall("[A-Za-z]+", condition)
            own[next((i for i in names[::-1] if i in words), names[-1])].append(f",({condition})")
        operation = _OPERATIONS.get(sign, sign)
        return [f"{PREFIX}{operation} {name}{''.join(own[name])}{CLOSE}" for name in names]

    def _is_operator(
        self, source: Source, match: re.Match[str], lower: str, unbound: set[str]
    ) -> bool:
        """Whether the sign binds an index. Σ is also a covariance, and max_x is over a variable."""
        sign = match["sign"]
        if sign in "∑∏":
            return True
        if sign not in "ΣΠ":
            is_name = canonical_name(match[0]) in self._scope.declared
            return not is_name and (sign not in ("max", "min") or lower[:1] in unbound)
        if re.search(RELATION, lower):
            return True
        if (
            canonical_name(sign) in self._scope.declared
            or canonical_name(match[0]) in self._scope.declared
        ):
            return False
        if not lower and "i" in unbound and not source.is_latex and not self._scope.indices:
            raise source.error(
                match.start(), f"Write {sign}_i for a sum or product over i, or declare {sign}."
            )
        letters = {*lower} - {*", "}
        usual = {*"ijklnt"} if self._scope.indices and not source.is_latex else {*"ij"}
        return (
            bool(letters) and letters <= unbound & usual and "-" not in (match["upper"] or "")[:3]
        )

    def _indices_and_conditions(
        self, lower: str, in_force: set[str], used: Container[str]
    ) -> tuple[list[str], list[str]]:
        """The new indices, and the conditions, in what stands under the sign."""
        # i ∈ [n], i = 1:n and i = 1, ..., n all become i=1≤n.
        lower = re.sub(r"∈\s*\[(\w+)\]", r"=1:\1", lower)
        lower = re.sub(
            rf"(?:=|∈\s*[({{\[])\s*([\w+-]+)\s*{_DOTS}\s*([\w+-]+)[)}}\]]?", r"=\1≤\2", lower
        )
        names: list[str] = []
        conditions = []
        unlimited = 0  # From here on, the names have no lower limit yet.
        for clause in re.split(r"[,;:\n](?![^{]*\})|\band\b", lower):
            sides = [side.strip(" " + BREAK) for side in re.split(RELATION, clause)]
            if len(sides) == 1 and re.fullmatch("[a-z]{0,3}", sides[0]):  # Σ_{ij}
                names += sides[0]
            elif re.fullmatch("[a-z]", sides[0]) and sides[1:2] == ["="]:  # Σ_{i,j=1}
                names.append(sides[0])
                conditions += [f"{sides[2]} ≤ {name}" for name in names[unlimited:]]
                conditions += [
                    f"{name} ≤ {last}" for name in names[unlimited:] for last in sides[4:]
                ]
                unlimited = len(names)
            elif len(sides) == 1:
                return [], []
            else:  # Σ_{1≤i<j≤n}
                letters = [side for side in sides[::2] if re.fullmatch("[a-z]", side)]
                indices = letters[:1] + [
                    i for i in letters[1:] if i in used and i not in self._scope.sizes
                ]
                names += [i for i in indices if i not in in_force] or indices[:1] * (not names)
                for left, relation, right in zip(
                    sides[::2], sides[1::2], sides[2::2], strict=False
                ):
                    conditions.append(f"{left} {'==' if relation == '=' else relation} {right}")
        return list(dict.fromkeys(names)), conditions


def _content(script: str | None) -> str:
    """A subscript or superscript without its sign and brackets."""
    text = (script or "").strip()[1:].strip()
    return text[1:-1].strip() if text[:1] in ("{", "(") else text


def with_derivatives(source: Source, scope: Scope) -> Source:
    """Rewrite ∇_x, ∂/∂x and ∂f/∂x, in any of their spellings."""
    d = "∂" if "d" in scope.declared else "[∂d]"
    below = rf"(?P<below>(?:{d}[\s{BREAK}]*{_VARIABLE}{_POWER}\s*){{1,2}})"
    above = rf"{d}{_SECOND}[\s{BREAK}]*"

    def quotient(source: Source, match: re.Match[str]) -> Pieces:
        variables = re.split(rf"(?:^|(?<=[\s}}'])|(?=∂)){d}", match["below"].strip())
        variables = [variable.strip() for variable in variables if variable.strip()]
        if match["second"] and len(variables) == 1:
            variables = [re.sub(r"\^\{?2\}?$", "", variables[0])] * 2
        if len(variables) != 1 + bool(match["second"]):
            return [0]
        operators = "".join(f"{PREFIX}partial {variable}{CLOSE}" for variable in variables[::-1])
        group = match.re.groupindex["operand"]
        return ["(" + operators + "(", group, "))"] if match[group].strip() else [operators]

    def nabla(source: Source, match: re.Match[str]) -> Pieces:
        variable, first = _content(match["lower"]), "grad" if match["sign"] == "∇" else "partial"
        again = f"{PREFIX}partial {variable}{CLOSE}" * bool(match["second"] or match["late"])
        return [f"{again}{PREFIX}{first} {variable}{CLOSE}"]

    if not re.search(rf"[∇∂]|{FRACTION}\s*\{{\s*d|d/d", source.text):
        return source
    stacked = (
        rf"{FRACTION}\s*\{{\s*{above}(?P<operand>(?:[^{{}}]|{_BRACES})*+)\}}\s*\{{\s*{below}\}}"
    )
    inline = (
        rf"(?<!\w)(?=∂|d/|d\(){above}(?P<operand>(?:{_VARIABLE})?(?:{_PARENTHESES})?)\s*/\s*{below}"
    )
    lower = rf"(?P<lower>\s*_\s*(?:{_BRACES}|{_ASCII_GREEK}|[^\W\d_][\u0300-\u036f]?\d*))"
    return (
        source.rewrite(stacked, quotient)
        .rewrite(inline, quotient)
        .rewrite(rf"(?P<sign>[∇∂]){_SECOND}{lower}(?P<late>\^\{{?2\}}?)?", nabla)
    )
