"""Reduce the many Unicode and LaTeX spellings of each sign to the one that the lexer knows."""

import re
import unicodedata
from collections.abc import Container
from dataclasses import replace
from functools import partial
from itertools import groupby

from matcalc.errors import ParseError
from matcalc.symbolic.expression.letters import GREEK
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.source import Pieces, Source, point
from matcalc.symbolic.reading.vocabulary import function_named, is_word, objection

# Private-use characters stand for what plain text cannot say. The user's own are refused.
OPEN_BAR, CLOSE_BAR, OPEN_NORM, CLOSE_NORM, FRACTION, ONES = map(chr, range(0xE000, 0xE006))
_LEFT_DIVISION, OPEN_MATRIX = "\ue006", "\ue007"
BREAK = "\u2062"  # Invisible times: it ends a word without being a space.
ACCENTS = {"\u0302": "hat", "\u0304": "bar", "\u0303": "tilde", "\u0307": "dot"}

_LOOKALIKES = {
    "'": "’‘′ʹʼ´`‵‛ʻˊꞌ",
    "''": "″",
    '"': "“”„‟",
    "-": "−˗⁃➖",
    "*": "∗⁎✱",
    "·": "⋅∙・⸱\u0387",
    "×": "⨯✕✖",
    "/": "∕⁄÷",
    "⊙": "∘◦○⨀",
    "⊗": "⨂",
    "⊤": "⊺⟙",
    "‖": "∥ǁ║",
    "|": "∣│ǀ",
    "⟨": "\u2329\u3008‹",
    "⟩": "\u232a\u3009›",
    "{": "〖",
    "}": "〗",
    "^": "ˆ",
    "=": "≔≜≝≡",
    "Δ": "∆",
    "\u0304": "\u0305",
    "\n": "\u2028\u2029",
    BREAK: "\u2061\u2062",
    ONES: "𝟙𝟏𝟭",
    "𝔼": "𝔼",
    BREAK + "Re" + BREAK: "ℜ",
    BREAK + "Im" + BREAK: "ℑ",
    "≤": "⩽≦",
    "≥": "⩾≧",
}
_PLAIN = {character: plain for plain, others in _LOOKALIKES.items() for character in others}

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
    "rm bf it sf cal boldmath",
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
_SCRIPT = r"(?:\{[^{}]*\}|\d+|[^\s{(])"
_LAYER_NUMBER = (
    r"([^\W\d_][\u0300-\u036f]?)(_(?:\{[^{}]*\}|\w))?"
    r"\^\{\s*[(\[](\d+)[)\]]\s*\^?([T⊤])?\s*\}"
)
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
_DEEPEST_DECORATION = 5
_FACES = {
    "mathcal": "script",
    "mathscr": "script",
    "mathfrak": "fraktur",
    "mathbb": "double-struck",
}
_UNICODE_STYLES = ("bold", "script", "fraktur", "double-struck", "symbol")  # ϕ is a PHI SYMBOL.
# Functions that are never LaTeX commands, so that a backslash before one divides.
_MATLAB_ONLY = ("ones", "zeros", "eye", "inv", "kron", "mean", "transpose")
_DIVISION = r"(?<![\\A-Za-z])[A-Z][A-Za-z0-9_]*'?\s*(\\)([A-Za-z]+)|\)'?\s*(\\)([A-Za-z]+)"


def respell(typed: str, names: Container[str]) -> Source:
    """The text in plain signs. `names` are the declared ones."""
    source = (
        _plain_characters(typed)
        .rewrite(r"""(?s)\A\s*+('++|")(?:[a-z]+\n)?(.*)\1[\s.,]*\Z""", [2])  # Quoted or fenced.
        .rewrite(r"(?m)(?<![\\%])(?:#.*|%++[ \t]*+(?:[A-Za-z]{3}.*)?$)|\.\.\.[ \t]*\n", [" "])
    )
    source = _with_left_divisions(source)
    is_latex = _is_latex(source.text, names) or bool(re.search(r"\\\\\s*&", source.text))
    if "\\" in source.text:
        source = _without_latex(source, names, is_latex)
    if is_latex:
        source = replace(source, is_latex=True).rewrite(r"[&~]", [" "]).rewrite(r"\$", ["\n"])
    source = (
        source.rewrite(_LEFT_DIVISION, ["\\"])
        .rewrite(rf"(?<=\d){ONES}|{ONES}(?=\.?\d|\s*/)", ["1"])
        .rewrite(rf"([_^]\{{?-?){ONES}(?![\s{BREAK}]*['^⊤])", [1, "1"])
        .rewrite(rf"(?<![^\W_])(?<![\u0300-\u036f]){BREAK}+|{BREAK}++(?![^\W_])", [])
        .rewrite(r"\^\s*(?:\{\s*('+)\s*\}|('))", [1, 2])
        .rewrite(r"\^\s*(\{)\s*⊙", [".^", 1])
        .rewrite(rf"{FRACTION}\s*([^\s{{]){BREAK}?", [FRACTION + "{", 1, "}"])
        .rewrite(r"(?<![_^])\{\s*([^\W\d_][\u0300-\u036f]?)\s*\}(?=\s*_)", [" ", 1])
        .rewrite(rf"\{{\s*([‖{OPEN_NORM}][^‖{CLOSE_NORM}]*[‖{CLOSE_NORM}])\s*\}}(?=_)", [1])
        .rewrite(rf"(?<=[^\W\d_]|[|‖{CLOSE_NORM}])('|\^{_SCRIPT})\s*(_{_SCRIPT})", [2, 1])
    )
    for _ in range(min(source.text.count("⌿"), _DEEPEST_DECORATION)):
        part = rf"((?:[^{{}}⌿]|{nested('{}')})*)"
        source = source.rewrite(rf"\{{{part}⌿{part}\}}", [FRACTION + "{", 1, "}{", 2, "}"])
    return source.rewrite(_LAYER_NUMBER, _with_layer_number).rewrite(
        r"\{\s*([A-Za-z]+)\s*\}", _unbraced
    )


def nested(brackets: str, depth: int = 6) -> str:
    """A pattern for a pair of `brackets` and all within them."""
    opening, closing = map(re.escape, brackets)
    inner = f"|{nested(brackets, depth - 1)}" if depth else ""
    return rf"{opening}(?:[^{opening}{closing}]{inner})*+{closing}"


def _with_layer_number(source: Source, match: re.Match[str]) -> Pieces:
    """W^{(1)} and W^{[1]} are W1."""
    transpose: Pieces = ["^{", 4, "}"] if match[4] else []
    return [0] if match[1] == "e" else [1, 3, 2, *transpose]


def _unbraced(source: Source, match: re.Match[str]) -> Pieces:
    """The braces of {\\rm Tr} only end its font."""
    is_script = source.text[: match.start()].rstrip().endswith(("_", "^"))
    return [" ", 1] if function_named(match[1]) and not is_script else [0]


def spelled_name(word: str) -> str:
    """The name of a letter with an accent and a subscript: ŷ₁ is y_hat1."""
    for mark, accent in ACCENTS.items():
        word = word.replace(mark, "_" + accent)
    word = re.sub(rf"[\s{{}}{BREAK}]", "", word).replace(",", "_")
    return canonical_name(word)


def _with_left_divisions(source: Source) -> Source:
    """Tell MATLAB's A\\ones(n,1) from LaTeX's X\\beta, in text with no other sign of LaTeX."""
    text = source.text
    if "\\" not in text or re.search(r"[{$]|\^\s*T|\\[A-Za-z|]", re.sub(_DIVISION, "", text)):
        return source
    signs = list(text)
    for match in re.finditer(_DIVISION, text):
        at, word = max(match.start(1), match.start(3)), match[2] or match[4]
        is_call = function_named(word) and text.startswith("(", match.end())
        if is_call and word in _MATLAB_ONLY:
            signs[at] = _LEFT_DIVISION
        elif is_call or (is_word(word) and "*" in text):
            rest = f"{word}(...)" if is_call else word
            raise source.error(
                at,
                f"This could be LaTeX or MATLAB's backslash. Write A*{rest} for the product, or "
                f"solve(A, {rest}).",
            )
    return replace(source, text="".join(signs))


def _is_latex(text: str, names: Container[str]) -> bool:
    commands = set(re.findall(r"\\([A-Za-z]+|[|,;!\[])", text))
    known = (name for name in commands if _meaning(name) or len(name) > 3 or name in ("bm", "vec"))
    return bool(re.search(r"\$|\^[{T][^*]*\S\\ ", text)) or any(
        canonical_name(name) not in names or name in _COMMANDS for name in known
    )


def _plain_characters(typed: str) -> Source:
    if re.fullmatch(r"[ -_a-~\n]*", typed):
        return Source(typed, typed, range(len(typed) + 1))
    pieces: list[tuple[str, int]] = []
    styles = {}
    for script, run in groupby(enumerate(typed), lambda pair: _script_of(pair[1])):
        previous = ""
        for place, character in run:
            plain = _plain_character(typed, place)
            if script and not previous:
                plain = script + "{" + plain
            elif script == "^" and previous != "-" and {*"TH"} & {previous, plain}:
                pieces.append(("}^{", place))  # A⁻¹ᵀ is two superscripts.
            words = unicodedata.name(character, "").lower().split()
            if character == "\u20d7":  # An arrow above the letter before.
                styles[place - 1] = "bold"
            else:
                styles[place] = " ".join(word for word in words if word in _UNICODE_STYLES)
            pieces.append((plain, place))
            previous = plain[-1:]
        if script:
            pieces.append(("}", place))
    if any(typed[at].isdecimal() and typed[at] not in _PLAIN for at in styles if styles[at]):
        styles = {}  # With even its digits in bold, the type says nothing of the symbols.
    origins = [place for plain, place in pieces for _ in plain]
    return Source(
        typed, "".join(plain for plain, _ in pieces), [*origins, len(typed)], styles=styles
    )


def _script_of(character: str) -> str:
    tag = unicodedata.decomposition(character).partition(" ")[0]
    return {"<super>": "^", "<sub>": "_"}.get(tag, "")


def _plain_character(typed: str, place: int) -> str:
    character = typed[place]
    category = unicodedata.category(character)
    if character in _PLAIN:
        return _PLAIN[character]
    if (
        category == "Co"
        or (category == "Cc" and character not in "\n\r\t")
        or _is_escape(typed, place)
    ):
        message = (
            f"The text holds the unprintable character {character!a}. If it is LaTeX in a Python "
            'string, write r"..." so that the backslashes survive; otherwise retype this sign.'
        )
        raise ParseError(point(typed, place, message))
    if category == "Cf" or character in "\u20d7\ufe0e\ufe0f":
        return ""
    if character.isspace():
        return character if character == "\n" else " "
    if category == "Pd":
        return "-"
    plain = unicodedata.normalize("NFKD", character)
    if "⁄" in plain:
        return FRACTION + "{" + plain.replace("⁄", "}{") + "}"
    if category == "Sm" and len(plain) > 1:  # ≠ is no equals sign with an accent.
        return character
    return "".join(_PLAIN.get(part, part) for part in plain)


def _is_escape(typed: str, place: int) -> bool:
    """Whether Python has turned the start of a command such as \\top into a control character."""
    return bool(
        re.match(
            r"\t(op|heta|imes|ext|anh|frac|au|ilde)|\r(ight|Vert|angle|ho)",
            typed[place : place + 7],
        )
    )


def _without_latex(source: Source, names: Container[str], is_latex: bool) -> Source:
    source = source.rewrite(r"\\\\(?=[A-Za-z]{2}|\|)", ["\\"])  # Pasted from JSON or a repr.
    source = source.rewrite(r"(?s)^[\s$]*\\[\[(](.*)\\[\])][\s$.,;]*$", [1])
    source = (
        source.rewrite(_GRID_SIGNS, partial(_in_grid, []))
        .rewrite(rf"\\(?:begin|end)\{{(?:{_ENVIRONMENTS})\*?\}}", [" "])
        .rewrite(r"\\(?:label|tag|[hv]space|color|textcolor)\*?\{[^{}]*\}", [" "])
        .rewrite(r"(\\sqrt)(?:\s*(\d)|\s+([A-Za-z]))", [1, "{", 2, 3, "}"])
        .rewrite(r"\\\\(?:\[\d+[a-z]{2}\])?" if is_latex else r"\\\\(?=\s*[&\n])", ["\n"])
        .rewrite(r"\\\s" if is_latex else r"\\\n", [" "])
        .rewrite(_SIZED + r"(\\\||\\Vert|\|\||‖|\\vert|\||\.)?", _sized_bracket)
        .rewrite(
            rf"\\(?:{_DECORATIONS})(?![A-Za-z])|\\([A-Za-z]+|[^\sA-Za-z(])",
            lambda source, match: _command(source, match, names),
        )
        .rewrite(
            rf"{OPEN_BAR}\s*{OPEN_BAR}([^{OPEN_BAR}{CLOSE_BAR}]*){CLOSE_BAR}\s*{CLOSE_BAR}",
            [OPEN_NORM, 1, CLOSE_NORM],
        )
    )
    decorated = rf"\\({_DECORATIONS})(?![A-Za-z])\*?\s*(?:(?=\{{[^\\}}]*\}}){_BRACED}|([^\s\\{{]))"
    for _ in range(_DEEPEST_DECORATION):  # From the inside out, as in \hat{\mathbf{x}}.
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
    opens, closes, bar = match.groups()
    if not bar or bar == ".":
        return []
    signs = ("|", OPEN_BAR, CLOSE_BAR) if bar in ("|", r"\vert") else ("‖", OPEN_NORM, CLOSE_NORM)
    return [signs[1 if opens else 2 if closes else 0]]


def _meaning(name: str) -> str | None:
    if name in _COMMANDS:
        return _COMMANDS[name]
    if (letter := re.sub(r"^(var|up(?!silon))", "", name)) != name and canonical_name(
        letter
    ) in GREEK.values():
        return _COMMANDS[letter]
    if function_named(name) or objection(name):
        return BREAK + name + BREAK
    return None


def _command(source: Source, match: re.Match[str], names: Container[str]) -> Pieces:
    """What a backslash starts: a LaTeX command, or else MATLAB's left division."""
    name, before = match[1], source.text[max(0, match.start() - 20) : match.start()]
    if name is None:
        return [0]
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
    if is_word(name) and (left := re.search(r"(?<![\\A-Za-z])([A-Z][a-z]{2,})$", before)):
        raise source.error(
            match.start(),
            f"This could be LaTeX or MATLAB's backslash. Write {left[1]}*{name} for the product, "
            f"or solve({left[1]}, {name}).",
        )
    if name.startswith("var") or name == "ell":
        source.add_style([source.origins[match.start()]], "script" if name == "ell" else "symbol")
    return [meaning]


def _decoration(source: Source, match: re.Match[str]) -> Pieces:
    name, group = match[1], 2 if match[2] is not None else 3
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
    is_bold, is_blackboard = name in _BOLD.split("|"), name in ("mathbb", "mathbbm", "mathds")
    if (is_bold or is_blackboard) and content in ("1", "11"):
        return [ONES * len(content)]
    if is_blackboard and content == "E":
        return ["𝔼"]
    if is_bold or name in _FACES:
        source.add_style(places, _FACES.get(name, "bold"))
    elif name in ("operatorname", "mathop") or re.fullmatch("[A-Za-z]{2,}", content):
        source.upright.update(places)
    is_subscript = source.text[match.start() - 1] == "_"
    return ["{", group, "}"] if is_subscript else [BREAK, group, BREAK]
