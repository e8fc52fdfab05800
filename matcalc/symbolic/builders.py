"""The symbols and functions from which users build formulas in Python."""

from collections.abc import Callable
from functools import partial

from matcalc.symbolic.expression import nodes, operators
from matcalc.symbolic.expression.nodes import Kind, Symbol
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.formula import Formula, Operand, combine, merge_symbols
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.identifiers import checked_name, checked_size


def declare(name: str, kind: Kind, *shape: Size) -> Formula:
    """The symbol `name`, of any kind."""
    declared = Symbol(checked_name(name), kind, tuple(map(checked_size, shape)))
    return Formula(nodes.symbol(declared), merge_symbols([declared]))


def scalar(name: str, /) -> Formula:
    """A real number."""
    return declare(name, "scalar")


def vector(name: str, size: Size = "n", /) -> Formula:
    """A column of `size` entries, passed as a 1-D array. A size is a name or an integer."""
    return declare(name, "vector", size)


def matrix(name: str, rows: Size = "m", columns: Size = "n", /) -> Formula:
    """A general matrix."""
    return declare(name, "matrix", rows, columns)


def symmetric(name: str, size: Size = "n", /) -> Formula:
    """A symmetric matrix. A value that is not symmetric is refused."""
    return declare(name, "symmetric", size, size)


def spd(name: str, size: Size = "n", /) -> Formula:
    """A symmetric positive definite matrix. Any other value is refused."""
    return declare(name, "spd", size, size)


def size(name: Size, /) -> Formula:
    """A size as a number, as in `sum(x) / size("n")`."""
    return Formula(nodes.size_number(checked_size(name)))


def eye(size: Size, /) -> Formula:
    """The identity matrix."""
    return Formula(nodes.eye(checked_size(size)))


def ones(rows: Size, columns: Size | None = None, /) -> Formula:
    """A vector of ones, or with two sizes a matrix of ones."""
    shape = (rows,) if columns is None else (rows, columns)
    return Formula(nodes.ones(*map(checked_size, shape)))


def matrix_power(base: Formula, exponent: int, /) -> Formula:
    """A square matrix to an integer power. In Python, `**` is elementwise."""
    return combine(partial(operators.matrix_power, exponent=exponent), base)


def einsum(subscripts: str, /, *operands: Operand) -> Formula:
    """A product in index notation, such as `einsum("ik,jl->ijkl", A, B)`."""
    return combine(partial(operators.einsum, subscripts), *operands)


def unvec(x: Formula, rows: Size, columns: Size, /) -> Formula:
    """The matrix whose `vec` is `x`."""
    return combine(partial(apply, "unvec"), x, size(rows), size(columns))


def _from_table(name: str) -> Callable[..., Formula]:
    def unary(x: Operand, /) -> Formula:
        return combine(partial(apply, name), x)

    def binary(left: Operand, right: Operand, /) -> Formula:
        return combine(partial(apply, name), left, right)

    def reduction(x: Operand, /, axis: int | None = None) -> Formula:
        return combine(partial(apply, name, axis=axis), x)

    entry = FUNCTIONS[name]
    function: Callable[..., Formula]
    function = reduction if entry.takes_axis else binary if entry.arity == 2 else unary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = entry.summary
    return function


tr = _from_table("tr")
det = _from_table("det")
logdet = _from_table("logdet")
inv = _from_table("inv")
solve = _from_table("solve")
diag = _from_table("diag")
sum = _from_table("sum")
mean = _from_table("mean")
norm = _from_table("norm")
norm1 = _from_table("norm1")
outer = _from_table("outer")
kron = _from_table("kron")
vec = _from_table("vec")
softmax = _from_table("softmax")
logsumexp = _from_table("logsumexp")
exp = _from_table("exp")
log = _from_table("log")
sqrt = _from_table("sqrt")
abs = _from_table("abs")
sign = _from_table("sign")
sin = _from_table("sin")
cos = _from_table("cos")
tanh = _from_table("tanh")
sigmoid = _from_table("sigmoid")
softplus = _from_table("softplus")
relu = _from_table("relu")
