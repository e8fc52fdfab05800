"""Multiply out a row of factors, refusing one that readers would group in different ways."""

from collections.abc import Callable

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.blocks import partition
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.mathematics.lookalikes import (
    refuse_lookalike,
    refuse_open_argument,
    refuse_open_denominator,
)
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.syntax import (
    GLUED,
    SPACED,
    Factor,
    Term,
    is_named_call,
    run_end,
)


def _centred_dot(left: Node, right: Node) -> Node:
    if left.ndim == right.ndim == 1 and left.row == right.row:
        return calls.frobenius(left, right)
    return ops.matmul(left, right)


def _bullet(left: Node, right: Node) -> Node:
    if left.ndim == right.ndim == 2:
        raise ParseError("Write A*B for the matrix product, or <A, B> for the inner product.")
    return _centred_dot(left, right)


def _times(left: Node, right: Node) -> Node:
    is_cross = left.ndim == right.ndim == 1 and left.row == right.row
    return apply("cross", left, right) if is_cross else ops.matmul(left, right)


def _left_divide(left: Node, right: Node) -> Node:
    return apply("solve", left, right) if left.ndim else ops.div(right, left)


_OPERATORS: dict[str, Callable[[Node, Node], Node]] = {
    GLUED: ops.matmul,
    SPACED: ops.matmul,
    "*": ops.matmul,
    "·": _centred_dot,
    "•": _bullet,
    "×": _times,
    "@": calls.dot,
    "/": calls.divide,
    "\\": _left_divide,
    ".*": ops.mul,
    "./": ops.div,
    "⊗": lambda left, right: apply("kron", left, right),
}


def multiply(reader: TermReader, factors: list[Factor]) -> Node:
    """The value of a product."""
    factors = _apply_functions(reader, _with_ones(reader, _with_rows(factors)))
    factors = _with_whole_denominators(reader, factors)
    for position in range(1, len(factors)):
        reader.at = factors[position].at
        if factors[position].adjoins:
            refuse_lookalike(reader, factors, position)
            if factors[position - 1].operator in ("/", "./"):
                refuse_open_denominator(factors, position)
    return _from_left(reader, factors)


def _with_whole_denominators(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """Read x'Ax/x'x with all of x'x as its denominator, since a row cannot be one."""
    for start, factor in enumerate(factors):
        if factor.operator != "/" or not factor.node.row:
            continue
        run = factors[start : run_end(factors, start)]
        if [part for part in run[1:] if part.node.ndim == 1] == run[-1:]:
            below = multiply(reader, [factor._replace(operator="*"), *run[1:]])
            return [*factors[:start], factor._replace(node=below), *factors[start + len(run) :]]
    return factors


def _from_left(reader: TermReader, factors: list[Factor]) -> Node:
    """Multiply from left to right, except where only an inner product fits."""
    total = factors[0].node
    waiting: list[tuple[Node, Factor]] = []  # The left factors of unfinished inner products.
    position = 1
    while position < len(factors):
        factor, end = factors[position], position + 1
        if factor.operator in ("·", "•", ".*", "⊗", "\\") or _is_cross(total, factor):
            end = run_end(factors, position)
        if end > position + 1:
            total = _join_run(reader, total, factors[position:end])
        elif (
            factor.operator in (GLUED, SPACED, "*")
            and factor.node.row
            and (total.row or total.ndim == 2)
        ):
            # In A*x'*y, the row can only begin an inner product.
            waiting.append((total, factor))
            total = factor.node
        else:
            total = _join(reader, total, factor)
        while waiting and not total.ndim:
            total = reader.apply(ops.mul, waiting.pop()[0], total)
        position = end
    return _join(reader, *waiting[0]) if waiting else total


def _is_cross(left: Node, factor: Factor) -> bool:
    return factor.operator == "×" and left.ndim == 1 and not left.row


def _join(reader: TermReader, left: Node, factor: Factor) -> Node:
    """Apply the operator before `factor`, first inferring the sizes that its pattern suggests."""
    reader.at = factor.at
    if factor.operator == "*" and left.ndim and factor.node.ndim:
        reader.matrix_products.append(factor.at)
    if (left.op, factor.node.op) == ("kron", "vec"):
        # kron(A, B)*vec(X) is vec(B*X*A'), which says how the undeclared sizes pair up.
        def unstacked() -> Node:
            half = reader.apply(ops.matmul, left.args[1], factor.node.args[0])
            return reader.apply(ops.matmul, half, ops.transpose(left.args[0]))

        if reader.fits(unstacked):
            unstacked()
    if _OPERATORS[factor.operator] is ops.matmul and left.ndim and factor.node.ndim:
        ours, theirs = partition(left, -1), partition(factor.node, 0)
        if len(ours) == len(theirs) > 1:  # In [A, B]*[x; y], A multiplies x.
            for sizes in zip(ours, theirs, strict=True):
                reader.scope.unknowns.equate(*sizes)
    return reader.apply(_OPERATORS[factor.operator], left, factor.node)


def _join_run(reader: TermReader, left: Node, run: list[Factor]) -> Node:
    """In `y ⊙ Xw` the operator may take all of Xw or only X. The shapes must say which."""
    first = run[0]

    def whole() -> Node:
        return _join(reader, left, first._replace(node=_from_left(reader, run)))

    def stepwise() -> Node:
        return _from_left(reader, [first._replace(node=_join(reader, left, first)), *run[1:]])

    if not reader.fits(whole):
        return stepwise()
    differs = left.ndim and first.node.ndim and any(factor.node.ndim for factor in run[1:])
    if differs and first.operator in (".*", "⊗") and reader.fits(stepwise):
        reader.at = first.at
        a, sign, b, c = brief(left), first.operator, brief(first.node), brief(run[1].node)
        raise ParseError(
            f"This has two readings. Write ({a} {sign} {b})*{c} or {a} {sign} ({b}*{c})."
        )
    return whole()


def _with_rows(factors: list[Factor]) -> list[Factor]:
    """Take a vector as a row where only that fits: x^* in x^* A x and x x^*, and X_i in X_i β."""

    def is_column(position: int) -> bool:
        return factors[position].node.ndim == 1 and not factors[position].node.row

    def multiplies(position: int) -> bool:
        return 0 < position < len(factors) and factors[position].operator in (GLUED, SPACED, "*")

    result = list(factors)
    for position, factor in enumerate(factors):
        term, after = factor.term, position + 1
        is_starred = (term.op, term.detail) == ("transpose", "*")
        is_matrix_row = term.op == "subscript" and str(term.args[0].detail)[0].isupper()
        leads = multiplies(after) and (is_column(after) or factors[after].node.ndim == 2)
        ends = is_starred and multiplies(position) and is_column(position - 1)
        if is_column(position) and (is_starred or is_matrix_row) and (leads or ends):
            result[position] = factor._replace(node=ops.transpose(factor.node))
    return result


def _is_row_of_ones(factor: Factor) -> bool:
    return factor.term.op == "transpose" and factor.term.args[0].op == "ones"


def _with_ones(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """Read a 1 as a vector of ones where the number would be pointless: x'1, 1 b', 1'*A*1."""
    has_row_of_ones = any(map(_is_row_of_ones, factors))
    result = list(factors)
    for position, factor in enumerate(factors):
        following = factors[position + 1 : position + 2]
        if factor.term.is_number(1):
            multiplies = factor.adjoins or (has_row_of_ones and factor.operator == "*")
            ends = position and multiplies and factors[position - 1].node.ndim
            begins = following and following[0].node.row and factor.operator != "/"
            if ends or (begins and (following[0].adjoins or _is_row_of_ones(following[0]))):
                result[position] = factor._replace(
                    term=Term("ones", factor.term.at), node=reader.ones(factor.term)
                )
        name = factor.term.detail if reader.is_conventional(factor.term) else ""
        if has_row_of_ones and not following and factor.adjoins and name[1:] == "1":
            reader.at = factor.at
            raise ParseError(
                f"{name} could be one symbol, or {name[0]} times a vector of ones. Write "
                f"{name[0]} 1 for the product, or declare {name}."
            )
    return result


def _apply_functions(reader: TermReader, factors: list[Factor]) -> list[Factor]:
    """Give each function without brackets, as in `log det A`, its argument."""
    factors = list(factors)
    for position in reversed(range(len(factors))):
        function = factors[position]
        if function.term.op != "function":
            continue
        reader.at, name = function.term.at, function.term.detail
        end = position + 1
        if end == len(factors) or not factors[end].adjoins:
            raise ParseError(f"{name} is a function. Write its argument in brackets after it.")
        end += 1
        while end < len(factors) and factors[end].adjoins and not is_named_call(factors[end]):
            end += 1
        argument = factors[position + 1 : end]
        refuse_open_argument(name, argument, factors[end : end + 1])
        node = multiply(reader, argument)
        reader.at = function.term.at
        node = reader.function(name, [node], {}, function.term.at)
        for exponent in function.term.args:
            node = reader.apply(ops.power, node, nodes.number(exponent.detail))
        term = Term("call", function.term.at, (), name)
        factors[position:end] = [function._replace(term=term, node=node)]
    return factors
