"""Conjugates, real and imaginary parts, and the angle.

conj, real and imag are linear over the reals only. Reverse mode transposes them under the pairing
Re Σ a·dz, which has no conjugate. A holomorphic function then has the same rules as for real
numbers, and the gradient is the conjugate of the coefficient a that reverse mode finds.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, TWO, ZERO, Node, postorder
from matcalc.symbolic.expression.operators import (
    add,
    div,
    filled,
    flipped,
    mul,
    neg,
    power,
    sub,
    transpose,
)
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import FUNCTIONS, apply, constant, define


def conj(z: Node) -> Node:
    if not z.is_complex:
        return z
    if z.op == "transpose":
        return transpose(conj(z.args[0]))
    return z.args[0] if z.op == "conj" else apply("conj", z)


def real(z: Node) -> Node:
    return apply("real", z) if z.is_complex else z


def imag(z: Node) -> Node:
    return apply("imag", z) if z.is_complex else filled(ZERO, z)


def adjoint(z: Node) -> Node:
    """The conjugate transpose."""
    return transpose(conj(z))


def real_change(y: Node, change: Node) -> Node:
    """The real part of a change, for a real function y that has a complex operand."""
    return real(change) if y.args[0].is_complex else change


def squared_modulus(z: Node) -> Node:
    return real(mul(conj(z), z)) if z.is_complex else power(z, TWO)


def is_holomorphic(node: Node) -> bool:
    """Whether one operation has a complex derivative by its operands."""
    function = FUNCTIONS.get(node.op)
    return not function or function.is_holomorphic or not any(x.is_complex for x in node.args)


def conjugated(root: Node) -> Node:
    """The conjugate, taken through every operation down to the symbols."""

    def operands(node: Node) -> tuple[Node, ...]:
        # The phase of an eigenvector is arbitrary, so conj(eigvecs(A)) is not eigvecs(conj(A)).
        is_opaque = node.op == "conj" or (node.op in FUNCTIONS and FUNCTIONS[node.op].has_phase)
        return node.args if node.is_complex and not is_opaque else ()

    done: dict[Node, Node] = {}
    for node in postorder(root, operands):
        inner = tuple(done[arg] for arg in operands(node))
        done[node] = (
            _with_transpose_outside(node.with_args(inner)) if inner else _conjugate_of_leaf(node)
        )
    return done[root]


def _with_transpose_outside(y: Node) -> Node:
    """c*A' as (c*A)', and expm(A') as expm(A)', so that a Hermitian A's transposes cancel."""
    arrays = [arg for arg in y.args if arg.ndim]
    commutes = y.op in ("neg", "mul", "div") and len(arrays) == 1
    commutes |= y.op in FUNCTIONS and FUNCTIONS[y.op].is_matrix_function
    if not commutes or y.ndim != 2 or any(array.op != "transpose" for array in arrays):
        return y
    operands = tuple(flipped(arg) if arg.ndim else arg for arg in y.args)
    return transpose(Node(y.op, operands, y.shape[::-1], detail=y.detail))


def _conjugate_of_leaf(z: Node) -> Node:
    if z == IMAGINARY_UNIT:
        return neg(z)
    return transpose(z) if z.op == "symbol" and z.detail.kind == "hermitian" else conj(z)


def _through_operations(y: Node) -> Node | None:
    inside = conjugated(*y.args)
    return None if inside == y else inside


def _as_modulus(y: Node) -> Node | None:
    """conj(z) .* z = abs(z).^2, and z^H*z = norm(z)^2."""
    left, right = y.args
    if not y.is_complex or (y.op == "matmul" and y.ndim):
        return None
    left = flipped(left) if y.op == "matmul" else left
    if conj(left) != right:
        return None
    z = min(left, right, key=lambda side: side.length)
    return power(apply("norm" if y.op == "matmul" else "abs", z), TWO)


def _as_adjoint(y: Node) -> Node | None:
    """conj(A') = conj(A)', which prints as A^H."""
    return None if conj(y.args[0]) == y else conj(y.args[0])


def _without_unit(z: Node) -> Node | None:
    """z/i, if i is the leading factor of z."""
    if z.op == "mul" and IMAGINARY_UNIT in z.args:
        return z.args[z.args[0] == IMAGINARY_UNIT]
    if z.op in ("mul", "div", "neg", "matmul") and (rest := _without_unit(z.args[0])):
        return z.with_args((rest, *z.args[1:]))
    return None


def _as_imaginary_part(y: Node) -> Node | None:
    """real(i*z) = −imag(z), and real(c*z) = c*real(z) for a real c."""
    (z,) = y.args
    if z.op == "neg":
        return neg(real(z.args[0]))
    if z.op == "mul" and not z.args[0].is_complex:
        return mul(z.args[0], real(z.args[1]))
    if rest := _without_unit(z):
        return neg(imag(rest))
    return None if z.is_complex else z


def _real_linear(name: str, summary: str, build: Callable[[Node], Node], **fields: Any) -> None:
    """Define a function that is linear over the reals, so that df(z) = f(dz)."""
    define(
        name=name,
        summary=summary,
        family="entrywise",
        evaluate=getattr(jnp, name),
        differential=lambda y, _, dx: build(dx),
        **fields,
    )


_real_linear(
    "conj",
    "The complex conjugate of each entry.",
    conj,
    on_complex="other",
    carry=lambda y, change, forwards: conj(change),
    definition=_through_operations,
    shown_as={"mul": _as_modulus, "matmul": _as_modulus, "conj": _as_adjoint},
    source={"": "{xp}.conj({0})", "torch": "torch.conj_physical({0})"},
    latex=r"\overline{{{0}}}",
    spellings=("conjugate",),
)
_real_linear(
    "real",
    "The real part of each entry.",
    real,
    on_complex="real",
    carry=lambda y, change, forwards: real(change),
    definition=lambda y: div(add(y.args[0], conj(y.args[0])), TWO),
    shown_as={
        "real": _as_imaginary_part,
        "neg": lambda y: y.args[0].args[0] if y.args[0].op == "neg" else None,
    },
    source={"": "{xp}.real({0})"},
    latex=r"\operatorname{{Re}}({0})",
    spellings=("Re",),
)
_real_linear(
    "imag",
    "The imaginary part of each entry.",
    imag,
    on_complex="real",
    carry=lambda y, x, forwards: imag(x) if forwards else mul(neg(IMAGINARY_UNIT), real(x)),
    definition=lambda y: mul(IMAGINARY_UNIT, div(sub(conj(y.args[0]), y.args[0]), TWO)),
    source={"": "{xp}.imag({atom} + 0j)"},
    latex=r"\operatorname{{Im}}({0})",
    spellings=("Im",),
)
define(
    name="angle",
    summary="The argument of each entry, between −π and π.",
    family="entrywise",
    on_complex="real",
    evaluate=jnp.angle,
    differential=lambda y, _, dx: imag(div(dx, y.args[0])),
    source={"": "{xp}.angle({0})"},
    latex=r"\arg({0})",
)
define(
    name="imaginary_unit",
    summary="The number i.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: 1j,
    differential=constant,
    source={"": "(1j * {xp}.ones((){like}))"},
    text=lambda y, args: Printed("1j"),
    latex=lambda y, args: Printed(r"\mathrm{i}"),
)
