"""Typeset an expression as LaTeX, the way that a textbook would."""

import re
from collections.abc import Collection, Container, Sequence
from fractions import Fraction
from itertools import groupby

from matcalc.symbolic.expression.abbreviation import NO_NAMES, Names, name_parts
from matcalc.symbolic.expression.ambiguity import HAVE_MATRIX_FORMS
from matcalc.symbolic.expression.index_notation import in_index_notation
from matcalc.symbolic.expression.letters import name_latex, size_latex
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import (
    ATOM,
    NEGATION,
    POWER,
    PRODUCT,
    SUM,
    Printed,
    is_elementwise_product,
    number_text,
    printed,
)
from matcalc.symbolic.functions import FUNCTIONS

_LONGEST_UNNAMED = 24  # In nodes. A longer formula names its repeated parts.
_LARGEST_ROOT = 12  # An exponent with a larger denominator is printed as it was typed.
_WIDEST_BESIDE_DEFINITIONS = 120  # Characters of LaTeX.
_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "<": r"\lt ",
    ">": r"\gt ",
}


def to_latex(root: Node, taken: Collection[str] = (), names: Names = NO_NAMES) -> str:
    """Typeset `root`, with `names` for its parts. Other new names are not in `taken`."""
    (body,), equations = latex_lines([root], taken, names)
    if not equations:
        return body
    if len(equations) <= 2 and len(body) <= _WIDEST_BESIDE_DEFINITIONS:
        return body + r",\quad\text{where } " + r",\; ".join(equations)
    return aligned([body + ","], equations)


def latex_lines(
    roots: Sequence[Node], taken: Collection[str], names: Names
) -> tuple[list[str], list[str]]:
    """Each of `roots`, and the definitions of the parts that they name."""
    bodies, definitions = name_parts(roots, _LONGEST_UNNAMED, taken, names)
    taken = {*taken, *(name.detail.name for name, _ in definitions)}
    equations = [f"{flat_latex(name)} = {flat_latex(part, taken)}" for name, part in definitions]
    return [flat_latex(body, taken) for body in bodies], equations


def aligned(rows: Sequence[str], definitions: Sequence[str]) -> str:
    """Rows one below another, and then the definitions."""
    where = [r"\text{where } " + r", \\ &\qquad ".join(definitions)] if definitions else []
    return r"\begin{aligned} &" + r" \\ &".join([*rows, *where]) + r" \end{aligned}"


def flat_latex(root: Node, taken: Collection[str] = ()) -> str:
    """Typeset `root` in full, naming no part."""
    return printed(in_index_notation(root, taken), _typeset)


def text_latex(text: str) -> str:
    """Any text as upright words within mathematics; none of it is read as LaTeX."""
    pieces = re.split(r"([#$%&_{}\\^~<>])", text)
    return "".join(_ESCAPES.get(piece) or rf"\text{{{piece}}}" for piece in pieces if piece)


def sentence_latex(text: str, names: Container[str]) -> str:
    """`text_latex`, except that the words among `names` are set as symbols."""
    runs = groupby(re.split(r"(\w+)", text), names.__contains__)
    return "".join((name_latex if named else text_latex)("".join(run)) for named, run in runs)


def _number(value: Fraction) -> Printed:
    text = number_text(value)
    if "/" in text:
        return Printed(rf"\frac{{{value.numerator}}}{{{value.denominator}}}", PRODUCT)
    if "e" in text:
        mantissa, exponent = text.split("e")
        scale = "" if mantissa == "1" else mantissa + r" \times "
        return Printed(f"{scale}10^{{{int(exponent)}}}", PRODUCT if scale else POWER)
    return Printed(text)


def _bracket(text: str) -> str:
    return rf"\left({text}\right)" if r"\frac" in text or r"\sum" in text else f"({text})"


def _within(part: Printed, level: int) -> str:
    return part.text if part.level >= level else _bracket(part.text)


def _raised(base: Printed, exponent: str) -> Printed:
    return Printed(f"{_within(base, ATOM)}^{{{exponent}}}", POWER)


def _typeset(node: Node, done: dict[Node, Printed]) -> Printed:
    args = [done[arg] for arg in node.args]
    match node.op:
        case "symbol":
            return Printed(name_latex(node.detail.name))
        case "number":
            return _number(node.detail)
        case "size":
            text = size_latex(node.detail)
            return Printed(text, SUM if {*"+-"} & {*text} else PRODUCT if " " in text else ATOM)
        case "pi":
            return Printed(r"\pi")
        case "eye":
            return Printed("I")
        case "ones":
            shape = r" \times ".join(map(size_latex, node.shape))
            return Printed(r"\mathbf{1}" + (f"_{{{shape}}}" if node.ndim > 1 else ""))
        case "add" | "sub":
            sign = "+" if node.op == "add" else "-"
            return Printed(f"{args[0].text} {sign} {_within(args[1], PRODUCT)}", SUM)
        case "neg":
            return Printed(f"-{_within(args[0], PRODUCT)}", NEGATION)
        case "transpose" if node.args[0].op == "inv":
            return _raised(done[node.args[0].args[0]], r"-\top")
        case "transpose" if node.args[0].op == "conj":
            return _raised(done[node.args[0].args[0]], r"\mathsf{H}")
        case "transpose":
            return _raised(args[0], r"\top")
        case "inv":
            return _raised(args[0], "-1")
        case "matpow" if node.args[0].op == "inv":
            return _raised(done[node.args[0].args[0]], f"-{args[1].text}")
        case "pow" | "matpow":
            value = node.args[1].value
            is_simple = value is not None and value.denominator <= _LARGEST_ROOT
            exponent = str(value) if is_simple else args[1].text
            if node.op == "pow" and node.ndim:
                exponent = rf"\odot {exponent if args[1].level > SUM else _bracket(exponent)}"
            return _raised(args[0], exponent)
        case "matmul" | "mul" | "div":
            return _product(node, done)
        case "solve":
            return Printed(f"{_raised(args[0], '-1').text} {_within(args[1], POWER)}", PRODUCT)
        case "outer":
            return Printed(_within(args[0], POWER) + " " + _raised(args[1], r"\top").text, PRODUCT)
        case "kron":
            left, right = (_within(arg, POWER) for arg in args)
            return Printed(rf"{left} \otimes {right}", PRODUCT)
        case "index":
            return Printed(name_latex(node.detail))
        case "pick":
            return _entry(node, args[0])
        case "over":
            return _over_indices(node, args[0])
    return _call(node, args)


def _call(node: Node, args: list[Printed]) -> Printed:
    texts = [arg.text for arg in args]
    template = FUNCTIONS[node.op].latex
    if callable(template):
        return template(node, args)
    is_square = node.ndim == 2 and node.shape[0] == node.shape[1]
    if node.detail is not None:
        template = ""
    elif node.op == "norm" and node.args[0].ndim == 2:
        template += "_F"
    elif node.op in HAVE_MATRIX_FORMS and is_square:
        template = rf"\operatorname{{{node.op}}}_\odot({{0}})"  # Not the matrix function.
    elif node.op == "abs" and is_square:
        template = ""  # |A| would be the determinant.
    if node.op == "logdet" and getattr(node.args[0].detail, "kind", None) == "spd":
        template = r"\log\det({0})"
    # In \log\det(A)^2 the power would belong to the determinant.
    level = POWER if template.startswith("\\log\\") else ATOM
    if template.endswith("({0})"):
        return Printed(template.removesuffix("({0})") + _bracket(texts[0]), level)
    if template:
        return Printed(template.format(*texts), level)
    along = "" if node.detail is None else rf"_{{\text{{axis }} {node.detail}}}"
    name = node.op.replace("_", r"\_")
    return Printed(rf"\operatorname{{{name}}}{along}" + _bracket(", ".join(texts)))


def _product(node: Node, done: dict[Node, Printed]) -> Printed:
    first, second = node.args
    left, right = done[first], done[second]
    if is_elementwise_product(node):
        chained = is_elementwise_product(first) and first.op == "mul"
        before = left.text if chained else _within(left, POWER)
        operator = r"\odot" if node.op == "mul" else r"\oslash"
        return Printed(f"{before} {operator} {_within(right, POWER)}", PRODUCT)
    if node.op == "div":
        return _fraction(first, right, done)
    before = _factor(first, done, NEGATION)
    after = _factor(second, done, PRODUCT)
    if node.op == "mul" and node.ndim:
        # An inner product stands out from the chain that it scales.
        before, after = (
            _bracket(text) if operand.op == "matmul" and not operand.ndim else text
            for operand, text in ((first, before), (second, after))
        )
    joint = r" \cdot " if after[0].isdigit() else r"\, " if node.op == "mul" else " "
    if first.op == "number" and not after[0].isdigit():
        joint = r" \cdot " if re.match(r"\\frac\{\d", after) else " "  # 2⅓ is a mixed number.
    return Printed(before + joint + after, NEGATION if before.startswith("-") else PRODUCT)


def _factor(node: Node, done: dict[Node, Printed], level: int) -> str:
    loose = is_elementwise_product(node) or node.op == "kron"
    return _within(done[node], POWER if loose else level)


def _fraction(above: Node, below: Printed, done: dict[Node, Printed]) -> Printed:
    """Only scalars and short numerators are stacked: 2*X'*r/n is 2/n times X'r."""
    sign, level = ("-", NEGATION) if above.op == "neg" else ("", PRODUCT)
    above = above.args[0] if sign else above
    if above.length <= 3 or (not above.ndim and not below.text.isalnum()):
        return Printed(rf"{sign}\frac{{{done[above].text}}}{{{below.text}}}", level)
    scale, body = "1", _factor(above, done, PRODUCT)
    first = above  # The leftmost factor. If it is scaled, its scalar moves into the fraction.
    while first.op == "matmul":
        first = first.args[0]
    is_scaled = first.op == "mul" and not first.args[0].ndim and first.args[0].op != "neg"
    if is_scaled and first.args[0] in done:
        lead = _factor(first.args[0], done, NEGATION)
        if body.startswith(lead):
            scale = done[first.args[0]].text
            body = body.removeprefix(lead).removeprefix(r"\,").removeprefix(r" \cdot").lstrip()
    return Printed(rf"{sign}\frac{{{scale}}}{{{below.text}}} {body}", level)


def _entry(node: Node, array: Printed) -> Printed:
    is_bare = node.args[0].op == "symbol" and "_" not in array.text
    base = r"\delta" if node.args[0].op == "eye" else array.text if is_bare else f"[{array.text}]"
    subscripts = [str(subscript or ":") for subscript in node.detail]
    separator = "" if max(map(len, subscripts)) == 1 else ","
    return Printed(f"{base}_{{{separator.join(subscripts)}}}")


def _over_indices(node: Node, body: Printed) -> Printed:
    """A sum, or an array given by its entries."""
    names = node.detail.names
    if node.detail.operation == "array":
        return Printed(rf"\Bigl[{body.text}\Bigr]_{{{','.join(names)}}}")
    return Printed(rf"\{node.detail.operation}_{{{','.join(names)}}} {_within(body, PRODUCT)}", SUM)
