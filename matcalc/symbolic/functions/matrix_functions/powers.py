"""Real powers of a matrix."""

from fractions import Fraction

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import ONE, Node, number
from matcalc.symbolic.expression.operators import (
    MAX_MATRIX_POWER,
    chain,
    describe,
    matmul,
    matrix_power,
    mul,
    neg,
    require_square,
    sub,
)
from matcalc.symbolic.expression.text import ATOM, POWER, Printed, within
from matcalc.symbolic.functions.linear_algebra.factors import factors, is_symmetric, without_powers
from matcalc.symbolic.functions.matrix_functions import reference
from matcalc.symbolic.functions.matrix_functions.expm_logm_sqrtm import commutes, why_no_logarithm
from matcalc.symbolic.functions.matrix_functions.frechet import Frechet
from matcalc.symbolic.functions.matrix_functions.recognition import by_eigenvalues
from matcalc.symbolic.functions.spectral.matrix_forms import HALF
from matcalc.symbolic.functions.table import Layout, apply, define


def _power_layout(name: str, matrix: Node, exponent: Node, axis: None) -> Layout:
    require_square("A matrix power", matrix)
    if exponent.ndim or exponent.is_complex:
        raise ShapeError(f"A matrix power needs a real scalar exponent, but {describe(exponent)}.")
    return matrix.shape, False


def _by_simpler_functions(y: Node) -> Node:
    """Aᵖ by products if p is whole, by sqrtm if 2p is, and else as expm(p*logm(A))."""
    matrix, exponent = y.args
    value = exponent.value
    if value is not None and value.denominator == 2 and abs(value.numerator) <= MAX_MATRIX_POWER:
        return matrix_power(apply("sqrtm", matrix), value.numerator)
    return _whole_power(y) or apply("expm", mul(exponent, apply("logm", matrix)))


def _whole_power(y: Node) -> Node | None:
    """Aᵖ by products if p is whole. That form holds whatever A's eigenvalues are."""
    value = y.args[1].value
    is_whole = value is not None and value.denominator == 1 and abs(value) <= MAX_MATRIX_POWER
    return matrix_power(y.args[0], int(value or 0)) if is_whole else None


def _d_power(y: Node, position: int, dx: Node) -> Node:
    matrix, exponent = y.args
    if position:
        return mul(dx, matmul(apply("logm", matrix), y))
    if commutes(dx, matrix):
        value = exponent.value
        lowered = sub(exponent, ONE) if value is None else number(value - 1)
        return mul(exponent, matmul(dx, apply("powm", matrix, lowered)))
    if exponent.value == HALF:
        return Frechet("sqrtm", matrix).along(dx)
    if exponent.value == -HALF:
        return neg(chain(matmul, y, Frechet("sqrtm", matrix).along(dx), y))
    inner_change = Frechet("logm", matrix).along(dx)
    return mul(exponent, Frechet("expm", mul(exponent, apply("logm", matrix))).along(inner_change))


def _as_power(x: Node) -> tuple[Node, Fraction] | None:
    """A and p, if x is a fractional power of A."""
    if x.op == "sqrtm":
        return x.args[0], HALF
    value = x.args[1].value if x.op == "powm" else None
    return None if value is None else (x.args[0], value)


def _power_of(matrix: Node, exponent: Fraction) -> Node:
    power = apply("powm", matrix, number(exponent))
    return _whole_power(power) or power


def _power_of_power(y: Node) -> Node | None:
    """(Aᵖ)ᵏ = Aᵖᵏ for a whole k, which is −1 for `inv`."""
    if (found := _as_power(y.args[0])) is None:
        return None
    matrix, exponent = found
    return _power_of(matrix, exponent * (-1 if y.op == "inv" else y.args[1].detail))


def _shorter_product(y: Node) -> Node | None:
    scalars, arrays = factors(y)
    for start in range(len(arrays) - 1):
        for length, rule in ((2, _joined_powers), (4, _without_congruence)):
            window = arrays[start : start + length]
            if len(window) == length and (shorter := rule(*window)):
                return chain(matmul, *scalars, *arrays[:start], shorter, *arrays[start + length :])
    return None


def _joined_powers(first: Node, second: Node) -> Node | None:
    """A^p*A^q = A^(p + q)."""
    left, right = _as_power(first), _as_power(second)
    if not left or not right or left[0] != right[0]:
        return None
    return _power_of(left[0], left[1] + right[1])


def _without_congruence(root: Node, inverse: Node, function: Node, last: Node) -> Node | None:
    """R*inv(M)*f(M)*R = inv(X)*f(X*R*R) for M = R*X*R, which has one root fewer to print."""
    is_function = function.op in ("expm", "logm", "sqrtm") and function.args == inverse.args
    if not (is_function and inverse.op == "inv" and root == last and _as_power(root)):
        return None
    match factors(inverse.args[0]):
        case [], [left, middle, right] if left == right == root:
            inside = chain(matmul, middle, root, root)
            return matmul(apply("inv", middle), apply(function.op, inside))
    return None


def _exponent(y: Node, written: Printed) -> str:
    """A simple fraction as such: −1/2, not −0.5."""
    value = y.args[1].value
    return str(value) if value is not None and value.denominator <= 12 else written.text


define(
    name="powm",
    on_complex="holomorphic",
    is_matrix_function=True,
    summary="`powm(A, p)`, or `A^(p)`, is `expm(p*logm(A))` for a real p.",
    operands=("spd(n)", "scalar"),
    layout=_power_layout,
    evaluate=reference.powm,
    differential=_d_power,
    recognised={"powm": _whole_power},
    kernel_rewrites={"powm": lambda y: by_eigenvalues(y) or _by_simpler_functions(y)},
    computed_as=lambda y: without_powers(_by_simpler_functions(y)),
    shown_as={"matmul": _shorter_product, "matpow": _power_of_power, "inv": _power_of_power},
    domain=why_no_logarithm,
    is_symmetric=lambda y: is_symmetric(y.args[0]),
    text=lambda y, args: Printed(f"{within(args[0], ATOM)}^({_exponent(y, args[1])})", POWER),
    latex=lambda y, args: Printed(f"{within(args[0], ATOM)}^{{{_exponent(y, args[1])}}}", POWER),
)
