"""Divided differences that stay accurate as their points meet.

As a nears b, the quotient (h(a) − h(b))/(a − b) suffers cancellation, while an estimate from the
derivatives of h becomes exact. The estimate is used wherever the two agree to within the quotient's
rounding error. That needs no threshold on a − b, so it works at any scale and across a kink of h.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import ONE, TWO, ZERO, Node, eye
from matcalc.symbolic.expression.operators import (
    add,
    column,
    describe,
    div,
    mul,
    neg,
    power,
    spread,
    sub,
    transpose,
)
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.functions.complex_numbers import conj
from matcalc.symbolic.functions.spectral.scalar_functions import ScalarFunction
from matcalc.symbolic.functions.table import Layout, apply, constant, define


def _in_each_column(x: Node) -> Node:
    """The square matrix whose every column is x."""
    return spread(column(x), x.shape * 2, 1)


def gaps(x: Node) -> Node:
    """The matrix of xᵢ − xⱼ."""
    return sub(_in_each_column(x), transpose(column(x)))


def sums(x: Node) -> Node:
    """The matrix of xᵢ + xⱼ."""
    return add(_in_each_column(x), transpose(column(x)))


def over_gaps(matrix: Node, x: Node, is_hermitian: bool = False) -> Node:
    """The matrix of Mᵢⱼ/(xᵢ − xⱼ), with zeros on the diagonal. Further axes are a batch.

    Where two values tie to within rounding the result is NaN, unless the entry vanishes too.
    """
    tie_width = Node("_tie_width", (x,))
    return Node("_over_gaps", (matrix, x, tie_width), matrix.shape, detail=is_hermitian)


def _carry_over_gaps(y: Node, change: Node, forwards: bool) -> Node:
    """For a Hermitian M the result is skew, so the VJP needs only the skew part of `change`.

    That part is zero at a tie if the formula depends only on the span of the tied eigenvectors,
    and the gradient is then finite.
    """
    if y.detail and not forwards:
        labels = range(change.ndim)
        transposed = contract((1, 0, *labels[2:]), change.shape, (change, labels))
        change = div(sub(change, conj(transposed)), TWO)
    return over_gaps(change, y.args[1])


def gaps_from(value: Node, x: Node) -> Node:
    """value − x, with NaN for a nonzero gap that is within rounding error of zero."""
    return apply("_resolved", sub(value, x), Node("_tie_width", (x,)))


def _d_over_gaps(y: Node, position: int, dx: Node) -> Node:
    if position == 0:
        return over_gaps(dx, y.args[1])
    labels = range(y.ndim)
    return neg(over_gaps(contract(labels, y.shape, (y, labels), (gaps(dx), (0, 1))), y.args[1]))


def _printed_over_gaps(y: Node) -> Node:
    matrix, x, _ = y.args
    identity = eye(x.shape[0])
    return mul(div(sub(ONE, identity), add(gaps(x), identity)), matrix)


define(
    name="_tie_width",
    summary="The gap below which two values tie. LAPACK errs by a few epsilons of the largest.",
    differential=constant,
    source={"": "(8 * {xp}.finfo({atom}.dtype).eps * {xp}.amax(abs({0})))"},
)
define(
    name="_over_gaps",
    summary="Each entry off the diagonal, divided by the gap between its two values.",
    differential=_d_over_gaps,
    carry=_carry_over_gaps,
    definition=_printed_over_gaps,
    source={"": "_over_gaps({args})"},
    helpers={
        "": """
def _over_gaps(M, x, tie_width):
    batch = (...,) + (None,) * (M.ndim - 2)
    gap, is_diagonal = (x[:, None] - x)[batch], ({xp}.diag({xp}.ones_like(x)) == 1)[batch]
    is_tie = abs(gap) <= tie_width
    largest = {xp}.amax({xp}.where({xp}.isnan(M), 0, abs(M)), (0, 1))
    rounding = 64 * {xp}.finfo(x.dtype).eps * largest  # Allowed for the products that made M.
    vanishes = is_tie & (abs(M) <= rounding)
    return {xp}.where(is_diagonal | vanishes, 0, M / {xp}.where(is_tie, {xp}.nan, gap))"""
    },
)
define(
    name="_resolved",
    summary="A gap, but NaN if it is within the given width of zero, and is not zero.",
    family="entrywise",
    operands=("vector(n)", "scalar"),
    differential=lambda y, position, dx: None if position else dx,
    definition=lambda y: y.args[0],
    source={"": "{xp}.where((abs({0}) <= {1}) & ({atom} != 0), {xp}.nan, {0})"},
)
define(
    name="pseudo_reciprocal",
    summary="1/x for each entry, but 0 at zero.",
    family="entrywise",
    evaluate=lambda x: jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x)),
    differential=lambda y, _, dx: neg(mul(power(y, TWO), dx)),
    computed_as=lambda y: div(
        apply("not_equal", *y.args, ZERO), add(y.args[0], apply("equal", *y.args, ZERO))
    ),
    piecewise=True,
)


# First order, from values ---------------------------------------------------------------------


def _divdiff_layout(name: str, x: Node, y: Node, slope: Node, axis: None) -> Layout:
    for operand in (x, y, slope):
        if operand.ndim != 1 or operand.shape != x.shape:
            sizes = (x.shape[0], operand.shape[0]) if x.ndim == operand.ndim == 1 else None
            message = f"{name} needs three vectors of one length, but {describe(operand)}."
            raise ShapeError(message, sizes)
    return x.shape * 2, False


def _literal_divdiff(x: Any, y: Any, slope: Any) -> Any:
    gap, mean = x[:, None] - x, (slope[:, None] + slope) / 2
    # The mean slope errs by gap² and the quotient by eps/gap, which meet at the cube root.
    is_close = abs(gap) <= jnp.finfo(x.dtype).eps ** (1 / 3) * abs(x)
    return jnp.where(is_close, mean, (y[:, None] - y) / jnp.where(is_close, 1, gap))


def quotients(x: Node, y: Node, limits: Node) -> Node:
    """The matrix of (yᵢ − yⱼ)/(xᵢ − xⱼ), with the entries of `limits` where xᵢ and xⱼ meet."""
    return Node("_quotients", (x, y, limits), limits.shape)


def _d_quotients(y: Node, position: int, dx: Node) -> Node:
    """The quotient rule, which holds where the points are distinct."""
    x = y.args[0]
    if position == 2:
        return apply("diag", dx if dx.ndim == 1 else apply("diag", dx))
    return over_gaps(gaps(dx) if position else neg(mul(y, gaps(dx))), x)


define(
    name="divdiff",
    summary="`divdiff(x, y, s)` is the matrix of (yᵢ − yⱼ)/(xᵢ − xⱼ), for a function with the "
    "values y and slopes s at x. Where xᵢ and xⱼ meet, it is the slope.",
    operands=("vector(n)",) * 3,
    layout=_divdiff_layout,
    evaluate=_literal_divdiff,
    differential=_d_quotients,
    computed_as=lambda y: quotients(y.args[0], y.args[1], div(sums(y.args[2]), TWO)),
    is_symmetric=lambda y: True,
)
define(
    name="_quotients",
    summary="`divdiff` with a limit for each pair of points.",
    operands=("vector(n)", "vector(n)", "matrix(n,n)"),
    differential=_d_quotients,
    source={"": "_quotients({args})"},
    helpers={
        "": '''
def _quotients(x, y, limits):
    """(y[i] - y[j]) / (x[i] - x[j]), or its limit where the two agree to within rounding."""
    gap, rise = x[:, None] - x, y[:, None] - y
    noise = abs(y)[:, None] + abs(y) + abs(limits) * {xp}.amax(abs(x))
    roundings = 16  # The error allowed in the computed x and y, in machine epsilons.
    near = (gap == 0) | (abs(rise - limits * gap) < roundings * {xp}.finfo(x.dtype).eps * noise)
    return {xp}.where(near, limits, rise / {xp}.where(near, 1, gap))'''
    },
)


# Any order, from the function -----------------------------------------------------------------


def divided_differences(h: ScalarFunction, parameters: Sequence[Node], x: Node, order: int) -> Node:
    """The array of h[xᵢ, xⱼ, …] over all choices of order + 1 entries of an ascending vector."""
    derivatives = [h]
    for _ in range(order + 1):
        derivatives.append(derivatives[-1].derivative())
    values = (function(x, parameters) for function in (h.rounding(), *derivatives))
    return Node("_divided_differences", (x, *values), x.shape * (order + 1))


# By the Hermite–Genocchi formula, h[x₀, …, xₖ] is the mean of g = h⁽ᵏ⁾/k! over a simplex. To second
# order in the points' spread, that is the mean of g(xᵢ) minus Σ g′(xᵢ)(xᵢ − mean x)/(2k + 4).
define(
    name="_divided_differences",
    summary="The divided differences of a function, from its derivatives at each point.",
    differential=constant,
    source={"": "_divided_differences({args})"},
    helpers={
        "": '''
def _divided_differences(x, rounding, table, *derivatives):
    """h[x[i], x[j], ...] for ascending x, from h(x), its rounding error and its derivatives.

    Each pass raises the order of `table` by one, and `noise` bounds its error.
    """
    eps = {xp}.finfo(x.dtype).eps
    kink_margin = 1024  # A disagreement of this many times the noise is taken for a kink.
    noise = eps * rounding
    factorial = 1
    for order in range(1, len(derivatives)):
        factorial *= order
        axes = range(order + 1)

        def along_each_axis(v):
            return [v.reshape([-1 if a == axis else 1 for a in axes]) for axis in axes]

        def without(axis, array):
            return array[(slice(None),) * axis + (None,)]

        points = along_each_axis(x)
        low = high = points[0]
        upper = lower = without(0, table)  # Without the lowest point, and without the highest.
        upper_noise = lower_noise = without(0, noise)
        for axis in axes[1:]:
            is_low, is_high = points[axis] < low, points[axis] >= high
            low, high = {xp}.minimum(low, points[axis]), {xp}.maximum(high, points[axis])
            upper = {xp}.where(is_low, without(axis, table), upper)
            lower = {xp}.where(is_high, without(axis, table), lower)
            upper_noise = {xp}.where(is_low, without(axis, noise), upper_noise)
            lower_noise = {xp}.where(is_high, without(axis, noise), lower_noise)
        gap, centre = high - low, sum(points) / len(axes)
        slopes = along_each_axis(derivatives[order - 1] / factorial)
        curvatures = along_each_axis(derivatives[order] / factorial)
        correction = sum(c * (point - centre) for c, point in zip(curvatures, points))
        correction = {xp}.where(gap == 0, 0, correction / (2 * order + 4))
        estimate = sum(slopes) / len(axes) - correction
        noise = upper_noise + lower_noise
        # If even the correction is below the noise, only a kink can make the estimate wrong.
        allowed = {xp}.where(abs(correction) * gap < noise, kink_margin * noise, noise)
        near = (gap == 0) | (abs(upper - lower - estimate * gap) < allowed)
        gap = {xp}.where(near, 1, gap)
        table = {xp}.where(near, estimate, (upper - lower) / gap)
        truncation = {xp}.minimum(abs(correction), noise / {xp}.where(high > low, high - low, 1))
        noise = {xp}.where(near, truncation + eps * sum(map(abs, slopes)), noise / gap)
    return table'''
    },
)
