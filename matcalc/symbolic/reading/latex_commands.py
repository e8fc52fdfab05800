"""Replace LaTeX's commands and environments by plain signs."""

import re
from collections.abc import Container
from functools import partial

from matcalc.symbolic.expression.letters import GREEK
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.markers import (
    BREAK,
    CLOSE_BAR,
    CLOSE_NORM,
    FRACTION,
    ONES,
    OPEN_BAR,
    OPEN_MATRIX,
    OPEN_NORM,
)
from matcalc.symbolic.reading.source import Pieces, Source
from matcalc.symbolic.reading.unicode_signs import ACCENTS
from matcalc.symbolic.reading.vocabulary import function_named, is_letter_name, objection

_SIGNS = {
    "⊤": "top intercal transpose",
    "'": "prime",
    "·": "cdot cdotp centerdot",
    "•": "bullet",
    "×": "times",
    "*": "ast",
    "/": "div slash",
    "⊙": "odot circ",
    "⊘": "oslash",
    "⊗": "otimes",
    "|": "vert mid",
    "‖": "Vert parallel |",
    OPEN_BAR: "lvert",
    CLOSE_BAR: "rvert",
    OPEN_NORM: "lVert",
    CLOSE_NORM: "rVert",
    "⟨": "langle",
    "⟩": "rangle",
    "[": "lbrack",
    "]": "rbrack",
    "(": "lbrace { lparen",
    ")": "rbrace } rparen",
    FRACTION: "frac tfrac dfrac cfrac nicefrac sfrac",
    "=": "coloneqq coloneq triangleq equiv",
    "∑": "sum",
    "∏": "prod",
    "∫": "int",
    "∇": "nabla",
    "∂": "partial",
    "∞": "infty",
    "⌿": "over",
    "†": "dagger dag",
    "⋆": "star",
    "∈": "in",
    "≤": "le leq leqslant",
    "≥": "ge geq geqslant",
    "≠": "ne neq",
    " < ": "lt",
    " > ": "gt",
    "…": "dots ldots cdots dotsc",
    "_": "_",
    "λ": "lambda",
    BREAK + "l" + BREAK: "ell",
    "\n": "quad qquad newline",
    " ": "enspace thinspace medspace thickspace space , ; : >",
    BREAK: "! negthinspace displaystyle textstyle scriptstyle limits nolimits nonumber notag "
    "rm bf it sf cal boldmath hline",
}
_COMMANDS = {name: letter for letter, name in GREEK.items()} | {
    name: sign for sign, names in _SIGNS.items() for name in names.split()
}
_BOLD = "mathbf|boldsymbol|bm|pmb|textbf|mathbfit|symbf|bold|vec|overrightarrow"
_FONTS = (
    "mathrm|mathit|mathsf|mathtt|mathcal|mathscr|mathfrak|mathbb|mathbbm|mathds|mathnormal|mathop|"
    "substack|operatorname|text|textrm|textit|textsf|texttt|textnormal|textup|mbox|boxed|ensuremath"
)
_MARKS = {name: mark for mark, name in ACCENTS.items()}
_MARKS |= {"widehat": _MARKS["hat"], "overline": _MARKS["bar"], "widetilde": _MARKS["tilde"]}
_WRAPPERS = {"norm": (OPEN_NORM, CLOSE_NORM), "abs": (OPEN_BAR, CLOSE_BAR)}
_DECORATIONS = "|".join([_BOLD, _FONTS, *_MARKS, *_WRAPPERS])
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_SIZED = r"\\(?:(m?left|[bB]igg?l)|(m?right|[bB]igg?r)|middle|[bB]igg?m?)(?![A-Za-z])\s*"
_ENVIRONMENTS = "equation|align|aligned|gather|gathered|multline|split|displaymath|math|eqnarray"
_GRIDS = {
    "cases": ("cases(", ")"),
    "vmatrix": ("det(" + OPEN_MATRIX, "])"),
    "matrix": (OPEN_MATRIX, "]"),
}
_GRID_SIGNS = (
    r"\\(?P<edge>begin|end)"
    r"\{(?:d?(?P<cases>cases)|(?P<vmatrix>vmatrix)|[bp]?(?:small)?matrix|array)\*?\}"
    r"(?:(?<=array\})\{[lcr| ]*\})?|(?P<cell>,?\s*&)"
    r"|(?P<row>[,.]?\s*\\\\(?:\[\w+\])?)(?P<last>\s*(?=\\end))?"
    r"|(?P<word>\\(?:text\w*|mathrm|mbox)\{\s*(?:if|for|when|(?P<otherwise>otherwise|else))[\s.,]*\}[.,]?)"
)
DEEPEST_DECORATION = 5
_FACES = {
    "mathcal": "script",
    "mathscr": "script",
    "mathfrak": "fraktur",
    "mathbb": "double-struck",
}


def has_latex(text: str, names: Container[str]) -> bool:
    """Whether the text is LaTeX. A backslash before one of the declared `names` may divide."""
    commands = set(re.findall(r"\\([A-Za-z]+|[|,;!\[])", text))
    known = (name for name in commands if _meaning(name) or len(name) > 3 or name in ("bm", "vec"))
    return bool(re.search(r"\$|\^[{T][^*]*\S\\ ", text)) or any(
        canonical_name(name) not in names or name in _COMMANDS for name in known
    )


def without_latex(source: Source, names: Container[str], is_latex: bool) -> Source:
    """The text with no command left. Unless it `is_latex`, a backslash may be MATLAB's and stay."""
    source = source.rewrite(r"\\\\(?=[A-Za-z]{2}|\|)", ["\\"])  # Pasted from JSON or a repr.
    source = source.rewrite(r"(?s)^[\s$]*\\[\[(](.*)\\[\])][\s$.,;]*$", [1])  # \[ ... \]
    source = (
        source.rewrite(_GRID_SIGNS, partial(_in_grid, []))
        .rewrite(rf"\\(?:begin|end)\{{(?:{_ENVIRONMENTS})\*?\}}", [" "])
        .rewrite(r"\\(?:label|tag|[hv]space|color|textcolor)\*?\{[^{}]*\}", [" "])
        .rewrite(r"(\\sqrt)(?:\s*(\d)|\s+([A-Za-z]))", [1, "{", 2, 3, "}"])  # \sqrt2
        .rewrite(r"\\\\(?:\[\d+[a-z]{2}\])?" if is_latex else r"\\\\(?=\s*[&\n])", ["\n"])
        .rewrite(r"\\\s" if is_latex else r"\\\n", [" "])
        .rewrite(_SIZED + r"(\\\||\\Vert|\|\||‖|\\vert|\||\.)?", _sized_bracket)
        .rewrite(
            rf"\\(?:{_DECORATIONS})(?![A-Za-z])|\\([A-Za-z]+|[^\sA-Za-z(])",
            lambda source, match: _command(source, match, names),
        )
        .rewrite(  # \left|\left| x \right|\right| is a norm.
            rf"{OPEN_BAR}\s*{OPEN_BAR}([^{OPEN_BAR}{CLOSE_BAR}]*){CLOSE_BAR}\s*{CLOSE_BAR}",
            [OPEN_NORM, 1, CLOSE_NORM],
        )
    )
    decorated = rf"\\({_DECORATIONS})(?![A-Za-z])\*?\s*(?:(?=\{{[^\\}}]*\}}){_BRACED}|([^\s\\{{]))"
    for _ in range(DEEPEST_DECORATION):  # From the inside out, as in \hat{\mathbf{x}}.
        source = source.rewrite(decorated, _decoration)
    if unfinished := re.search(rf"\\({_DECORATIONS})(?![A-Za-z])", source.text):
        message = f"{unfinished[0]} needs an argument in braces, as in {unfinished[0]}{{x}}."
        raise source.error(unfinished.start(), message)
    return source


def _in_grid(grids: list[str], source: Source, match: re.Match[str]) -> Pieces:
    """A bmatrix as [a, b; c, d], and cases as cases(a, condition, b, 1). `grids` are those open."""
    if match["edge"] == "begin":
        grids.append(match["cases"] or match["vmatrix"] or "matrix")
        return [_GRIDS[grids[-1]][0]]
    if not grids:
        return [0]
    if match["edge"]:
        return [_GRIDS[grids.pop()][1]]
    if match["word"] or match["last"] is not None:
        return ["1" if match["otherwise"] else " "]
    return ["," if match["cell"] or grids[-1] == "cases" else ";"]


def _sized_bracket(source: Source, match: re.Match[str]) -> Pieces:
    """Drop a size such as \\left or \\big, but keep whether its bar opens or closes."""
    opens, closes, bar = match.groups()
    if not bar or bar == ".":
        return []
    signs = ("|", OPEN_BAR, CLOSE_BAR) if bar in ("|", r"\vert") else ("‖", OPEN_NORM, CLOSE_NORM)
    return [signs[1 if opens else 2 if closes else 0]]


def _meaning(name: str) -> str | None:
    """The plain text for a command, if it is one that is read."""
    if name in _COMMANDS:
        return _COMMANDS[name]
    letter = re.sub(r"^(var|up(?!silon))", "", name)
    if letter != name and canonical_name(letter) in GREEK.values():
        return _COMMANDS[letter]
    if function_named(name) or objection(name):
        return BREAK + name + BREAK
    return None


def _command(source: Source, match: re.Match[str], names: Container[str]) -> Pieces:
    """What a backslash starts: a LaTeX command, or else MATLAB's left division."""
    if (name := match[1]) is None:  # A font or an accent, which is left for `_decoration`.
        return [0]
    before = source.text[max(0, match.start() - 20) : match.start()]
    follows_operand = re.search(r"[\w)'\]]\s*$", before)
    if name == "T" and re.search(r"\^\{?-?$", before):
        return ["⊤"]
    if (meaning := _meaning(name)) is None:
        if follows_operand and (len(name) == 1 or canonical_name(name) in names):
            return [0]
        raise source.error(
            match.start(),
            f"\\{name[:40]} is not a LaTeX command that matcalc reads. Expand your own macros, "
            "and write the formula with products, transposes, fractions, norms and functions.",
        )
    if is_letter_name(name) and (left := re.search(r"(?<![\\A-Za-z])([A-Z][a-z]{2,})$", before)):
        raise source.error(
            match.start(),
            f"This could be LaTeX or MATLAB's backslash. Write {left[1]}*{name} for the product, "
            f"or solve({left[1]}, {name}).",
        )
    if name.startswith("var") or name == "ell":
        source.add_style([source.origins[match.start()]], "script" if name == "ell" else "symbol")
    return [meaning]


def _decoration(source: Source, match: re.Match[str]) -> Pieces:
    """Replace a font or an accent by its argument, and record the style in `source`."""
    name = match[1]
    group = 2 if match[2] is not None else 3  # The argument, in braces or as one character.
    content = match[group].strip(" " + BREAK)
    places = source.origins[slice(*match.span(group))]
    if name in _WRAPPERS or name == "vec":
        if content == "(":
            return [BREAK + name, group]
        if name != "vec":
            return [_WRAPPERS[name][0], group, _WRAPPERS[name][1]]
    if name == "overline" and len(content.partition("_")[0].strip(BREAK)) > 1:
        return [BREAK + "conj(", group, ")"]
    if name in _MARKS:
        if not (letter := re.fullmatch(rf"([^\W\d_]){BREAK}?(_.+)?", content)):
            raise source.error(match.start(), f"\\{name} goes on one letter, making a new symbol.")
        inner = next((source.styles[place] for place in places if place in source.styles), "")
        source.add_style([source.origins[match.start()]], inner)
        return [BREAK + letter[1] + _MARKS[name] + (letter[2] or "") + BREAK]
    is_bold = name in _BOLD.split("|")
    is_blackboard = name in ("mathbb", "mathbbm", "mathds")
    if (is_bold or is_blackboard) and content in ("1", "11"):
        return [ONES * len(content)]
    if is_blackboard and content == "E":
        return ["𝔼"]
    if is_bold or name in _FACES:
        source.add_style(places, _FACES.get(name, "bold"))
    elif name in ("operatorname", "mathop") or re.fullmatch("[A-Za-z]{2,}", content):
        source.upright.update(places)
    elif name == "mathrm" and content == "i":
        source.add_style(places, "upright")
    is_subscript = source.text[match.start() - 1] == "_"
    return ["{", group, "}"] if is_subscript else [BREAK, group, BREAK]
