"""Greek letters, and how names and sizes are typeset."""

import re

from matcalc.symbolic.expression.sizes import Size

_LOWER_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψω",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lam mu nu xi pi rho sigma tau"  # noqa: SIM905
        " upsilon phi chi psi omega".split(),
        strict=True,
    )
)
GREEK = _LOWER_GREEK | {
    letter: "Lambda" if letter == "Λ" else _LOWER_GREEK[letter.lower()].capitalize()
    for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"
}
"""Each Greek letter and the ASCII name under which it is passed."""

_COMMANDS = {name: "\\" + name for name in GREEK.values()} | {"lam": r"\lambda", "eps": r"\epsilon"}


def name_latex(name: str) -> str:
    """A symbol's name: beta is a Greek letter, and the 1 of W1 or the b of S_b a subscript."""
    match = re.fullmatch(r"([A-Za-z]+)(?:_?(\d+)|_([A-Za-z0-9]+))", name)
    if match:
        return f"{name_latex(match[1])}_{{{match[2] or name_latex(match[3])}}}"
    if name in _COMMANDS or len(name) == 1:
        return _COMMANDS.get(name, name)
    if name[0] == "d" and (len(name) == 2 or name[1:] in _COMMANDS):
        return r"\mathrm{d}" + name_latex(name[1:])
    return r"\mathit{" + name.replace("_", r"\_") + "}"


def size_latex(size: Size) -> str:
    text = re.sub(r"[A-Za-z]\w*", lambda name: name_latex(name[0]), str(size))
    return text.replace("*", " ").replace("+", " + ").replace("-", " - ")
