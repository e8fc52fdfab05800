"""Print an expression as ASCII text that `parse` reads back, with MATLAB's precedence."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

from matcalc.symbolic.expression.abbreviation import NO_NAMES, Names, name_parts
from matcalc.symbolic.expression.ambiguity import (
    REDUCTIONS,
    doubtful_total,
    matrix_functions_in_traces,
)
from matcalc.symbolic.expression.index_notation import in_index_notation
from matcalc.symbolic.expression.nodes import Node, walk

SUM, NEGATION, PRODUCT, POWER, ATOM = range(5)  # Precedence, from loose to tight.
COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_LONGEST_UNNAMED = 70  # In nodes. A longer formula names its repeated parts.


class Printed(NamedTuple):
    """Text, and how tightly its outermost operator binds."""

    text: str
    level: int = ATOM


Notation: TypeAlias = Callable[[Node, list[Printed]], Printed]
"""Writes a call, given its written operands."""

NOTATIONS: dict[str, Notation] = {}  # The function table fills this in.


def to_text(root: Node, taken: Collection[str] = (), names: Names = NO_NAMES) -> str:
    """Print `root`, with `names` for its parts. Generated names avoid those in `taken`."""
    (body,), definitions = text_lines([root], taken, names)
    return body + (f" where {', '.join(definitions)}" if definitions else "")


def text_lines(
    roots: Sequence[Node], taken: Collection[str], names: Names
) -> tuple[list[str], list[str]]:
    """Each of `roots`, and the definitions of the parts that they name."""
    bodies, definitions = name_parts(roots, _LONGEST_UNNAMED, taken, names)
    taken = {*taken, *(name.detail.name for name, _ in definitions)}
    # Spell out calls that the parser would refuse as ambiguous, as in exp.(A) or sum(X, 'all').
    explicit = {node.op for root in roots for node in matrix_functions_in_traces(root)}
    explicit |= {"pi"} & taken  # A symbol has the constant's name.
    if any(map(doubtful_total, roots)):
        explicit |= set(filter(REDUCTIONS.get, REDUCTIONS))

    def flat(node: Node) -> str:
        return printed(in_index_notation(node, taken), partial(_print, explicit))

    return [*map(flat, bodies)], [f"{flat(name)} = {flat(part)}" for name, part in definitions]


def brief(root: Node, width: int = 60) -> str:
    """Print `root` for a message, cutting a long one short."""
    text = to_text(root)
    return text if len(text) <= width else text[: width - 3] + "..."


def number_text(value: Fraction) -> str:
    """An integer, an exact decimal such as 0.25 or 1e-08, or else a quotient."""
    if value.denominator == 1 and value < 10**6:
        return str(value)
    if 1e-300 < value < 1e300 and Fraction(Decimal(decimal := repr(float(value)))) == value:
        return decimal.removesuffix(".0")
    return str(value)


def printed(root: Node, write: Callable[[Node, dict[Node, Printed]], Printed]) -> str:
    """Print an expression from the leaves up, calling `write(node, done)` for each node.

    `done` holds the text of the node's operands and of their operands. Long texts are freed after
    their last use, to save memory.
    """

    def needs(node: Node) -> list[Node]:
        return [*node.args, *(inner for arg in node.args for inner in arg.args)]

    nodes = list(walk(root))
    uses = Counter(needed for node in nodes for needed in needs(node))
    done: dict[Node, Printed] = {}
    for node in nodes:
        done[node] = write(node, done)
        for needed in needs(node):
            uses[needed] -= 1
            if not uses[needed] and needed.length > _LONGEST_UNNAMED:
                del done[needed]
    return done[root].text


def within(part: Printed, level: int) -> str:
    """The text of `part`, in brackets if it binds less tightly than `level`."""
    return part.text if part.level >= level else f"({part.text})"


def _print(explicit: set[str], node: Node, done: dict[Node, Printed]) -> Printed:
    """Write one node. The operations in `explicit` get their unambiguous spelling."""
    args = [done[arg] for arg in node.args]
    match node.op:
        case "symbol":
            return Printed(node.detail.name)
        case "number" | "size":
            text = number_text(node.detail) if node.op == "number" else str(node.detail)
            is_sum = node.op == "size" and bool({*"+-"} & {*text})
            return Printed(text, SUM if is_sum else PRODUCT if {*"/*"} & {*text} else ATOM)
        case "pi":
            return Printed("pi()" if "pi" in explicit else "pi")
        case "eye":
            return Printed(f"eye({node.shape[0]})")
        case "ones":
            return Printed(f"ones({','.join(map(str, node.shape))})")
        case "add" | "sub":
            sign = "+" if node.op == "add" else "-"
            return Printed(f"{args[0].text} {sign} {within(args[1], PRODUCT)}", SUM)
        case "neg":
            return Printed(f"-{within(args[0], PRODUCT)}", NEGATION)
        case "transpose" if node.args[0].op == "conj":
            return Printed(f"{within(done[node.args[0].args[0]], ATOM)}^H", POWER)
        case "transpose":  # As in MATLAB, a prime would conjugate.
            return Printed(within(args[0], ATOM) + ("^T" if node.is_complex else "'"), POWER)
        case "pow" | "matpow":
            operator = ".^" if node.op == "pow" and (node.ndim or node.args[1].ndim) else "^"
            return Printed(f"{within(args[0], ATOM)}{operator}{within(args[1], ATOM)}", POWER)
        case "matmul" | "mul" | "div":
            return _product(node, done)
        case "index":
            return Printed(node.detail)
        case "pick":
            subscripts = ",".join(str(subscript or ":") for subscript in node.detail)
            return Printed(f"{within(args[0], ATOM)}[{subscripts}]")
        case "over":
            operation, names = node.detail.operation, ",".join(node.detail.names)
            names = names if len(names) == 1 else f"{{{names}}}"
            if operation == "array":
                return Printed(f"[{args[0].text}]_{names}", POWER)
            return Printed(f"{operation}_{names} {within(args[0], PRODUCT)}", SUM)
        case "derivative":
            return Printed(f"∂({args[0].text})/∂{node.detail.name}", PRODUCT)
        case op if op in COMPARISONS:
            return Printed(f"({args[0].text} {COMPARISONS[op]} {args[1].text})")
        case op if op in NOTATIONS:
            return NOTATIONS[op](node, args)
    name, operands = node.op, [arg.text for arg in args]
    if node.op == "where" and node.args[0].op in COMPARISONS:
        operands[0] = operands[0][1:-1]
    if node.detail is not None:
        operands.append(f"axis={node.detail}")
    elif node.op in explicit and node.args[0].ndim == 2:
        name, operands = (f"{name}.", operands) if node.ndim else (name, [*operands, "'all'"])
    return Printed(f"{name}({', '.join(operands)})")


def is_elementwise_product(node: Node) -> bool:
    """Whether `node` prints with `.*` or `./`, and not with `*` or `/`."""
    if node.op == "mul":
        return all(arg.ndim for arg in node.args)
    return node.op == "div" and node.args[1].ndim > 0


def _is_scaled_product(node: Node) -> bool:
    """Whether `node` is like 2*x'*y, which needs no brackets unless more factors follow."""
    operands = [(arg.op, arg.ndim) for arg in node.args]
    return node.op == "mul" and operands == [("number", 0), ("matmul", 0)]


def _product(node: Node, done: dict[Node, Printed]) -> Printed:
    first, second = node.args
    left, right = done[first], done[second]
    if node.op != "div" and _is_scaled_product(first):
        left = Printed("{}*({})".format(*(done[arg].text for arg in first.args)), PRODUCT)
    elementwise = is_elementwise_product(node)
    operator = "/" if node.op == "div" else "*"
    if elementwise:
        # Brackets that precedence does not need still help: (A*x) .* (B*x).
        chained = is_elementwise_product(first) and first.op == "mul"
        before = within(left, PRODUCT if chained else POWER)
        if first.op == "neg" and first.args[0].length == 1:
            before = left.text
        return Printed(f"{before} .{operator} {within(right, POWER)}", PRODUCT)
    inner_product = first.op == "matmul" and not first.ndim and node.op == "mul"
    bracketed = is_elementwise_product(first) or inner_product or first.op == "div"
    before = within(left, POWER if bracketed else NEGATION)
    # A product of matrices is associative as long as no part of it is a scalar.
    chain = node.op != "div" and _is_chain(second) and not (node.op == "mul" and first.ndim)
    after = within(right, PRODUCT if chain and (node.ndim or node.op == "matmul") else POWER)
    if _is_scaled_product(node):
        after = within(right, PRODUCT)
    negative = first.op == "neg" or (left.level == NEGATION and not bracketed)
    return Printed(f"{before}{operator}{after}", NEGATION if negative else PRODUCT)


def _is_chain(node: Node) -> bool:
    return node.op == "matmul" and node.ndim > 0
