"""What a superscript means: a transpose, a conjugate, a power or an exponential."""

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.complex_numbers import conj
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.mathematics import ambiguities
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.syntax import Term


def transposed(reader: TermReader, term: Term, operand: Node) -> Node:
    """The operand with a mark such as ^T. On a complex one, ', H, † and * also conjugate."""
    written, mark = term.args[0].ungrouped(), term.detail
    if mark in ("*", "†") and (not operand.is_complex or (mark == "*" and operand.ndim > 1)):
        shown = brief(operand)
        raise ParseError(
            f"A superscript {mark} has several meanings here. Write ({shown})^H for the "
            f"conjugate transpose, conj({shown}) for the conjugate, or pinv({shown}) for the "
            "pseudo-inverse."
        )
    if mark == "-H":
        operand = reader.call("inv", [operand], {})
    if mark in ("'", "H", "-H", "†", "*") and operand.is_complex:
        return conj(operand) if mark == "*" else ops.transpose(conj(operand))
    if not operand.ndim and (reader.is_conventional(written) or written.op in ("pi", "number")):
        name = brief(operand)
        advice = f'declare {name}="vector"' if written.op == "name" else "use another letter"
        raise ParseError(
            f"{name} is read as a scalar, so its transpose would do nothing. If it is a "
            f"vector, {advice}."
        )
    if not operand.ndim and written.op in ("subscript", "apply"):
        raise ParseError(
            f"{brief(operand)} is read as a scalar, so its transpose would do nothing. Declare "
            "a vector's matrix, or write (A')_ij for an entry of a transpose."
        )
    if written.op == "call" and written.detail == "tr":
        raise ParseError("This transposes the trace itself. Bracket all of the trace's argument.")
    if operand in reader.plain_totals:  # MATLAB's sum(A)' is a column of sums.
        reader.refuse_doubtful_total(operand, ambiguities.DOWN_COLUMNS, at_root=True)
    reader.transposes_a_vector |= operand.ndim == 1
    return ops.transpose(operand)


def power(reader: TermReader, term: Term, args: list[Node]) -> Node:
    if reader.is_exponential(term):
        if args[0].value == 2 or ("e" in reader.scope and reader.is_undeclared("e")):
            reader.refuse_power_of_e(term.at)
        ambiguities.refuse_matrix_function(reader, "exp", args[0], term.at)
        return apply("exp", args[0])
    base, exponent = args
    written = term.args[0]  # The base as it was typed.
    if written.detail == "e" and reader.is_conventional(written) and exponent.value is None:
        reader.refuse_power_of_e(term.at)
    is_matrix_entry = written.op == "subscript" and len(written.args) == 3 and not base.ndim
    if is_matrix_entry and exponent.value == -1:
        raise ParseError("This has two readings. Write (A^-1)_ij, or 1/A_ij.")
    is_p_norm = written.detail == "norm" and base.op == "pow"
    if is_p_norm and base.args[1] == Node("div", (nodes.ONE, exponent)):
        return base.args[0]  # In ‖x‖_p^p, the power cancels the root.
    is_stacked = written.op == "power" and written.detail == term.detail == "^"
    if is_stacked and reader.dialect is not Dialect.MATLAB:
        letter = "e" if reader.is_exponential(written) else "x"
        raise ParseError(f"This has two readings. Write {letter}^(a^b) or ({letter}^a)^b.")
    if term.detail == "**" and base.ndim == 2:
        reader.matrix_powers[reader.apply(ops.power, base, exponent)] = term.at
    if term.detail != "^" or not (base.ndim or exponent.ndim > 1):
        return reader.apply(ops.power, base, exponent)
    if brief(exponent) in ("T", "-T") and not exponent.ndim:  # A scalar T is declared.
        return ops.transpose(reader.call("inv", [base], {}) if exponent.op == "neg" else base)
    return _matrix_power(reader, term, base, exponent)


def _matrix_power(reader: TermReader, term: Term, base: Node, exponent: Node) -> Node:
    value = exponent.value
    if base.ndim == 2 and value == 1:
        raise ParseError("A superscript 1 is usually a label. Write it as a subscript: W_1.")
    if base.ndim == 2 and value is not None and value.denominator == 1:
        return reader.apply(lambda matrix: ops.matrix_power(matrix, int(value)), base)
    is_bare_t = brief(exponent) == "t" and term.args[1].detail != "("
    may_transpose = is_bare_t and reader.is_undeclared("t")
    if reader.could_be_square(base) and not exponent.ndim and not may_transpose:
        return reader.call("powm", [base, exponent], {})
    elementwise = brief(Node("pow", (base, exponent), base.shape or exponent.shape))
    advice = f"Write {elementwise} for the power of each entry"
    if base.ndim == 1 and value == 2:
        advice += f", or norm({brief(base)})^2 for the squared length"
    if brief(exponent) in ("t", "H"):
        advice += f", or {brief(ops.transpose(base))} for the transpose"
    found = (
        ops.describe(base if base.ndim == 1 else exponent)
        if value is None or base.ndim == 1
        else f"the exponent is {value}"
    )
    raise ShapeError(
        f"^ takes a scalar to any power, or a square matrix to a scalar one, but {found}. {advice}."
    )
