"""The table of the kinds of derivative that a claim can be.

Every kind of derivative is compared as one real matrix. Its `Kind` says what the rows and columns
run over, and how to compute the matrix by autodiff and by finite differences. Other code branches
on those fields, and only `questions/` names a kind, to choose a default.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from matcalc.errors import ShapeError
from matcalc.symbolic import builders, derivatives
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.formula import Formula

Axis: TypeAlias = Literal["outputs", "inputs"] | None


class Slope(NamedTuple):
    """A derivative of each output, a bound on its error, and whether f has a kink or a jump."""

    value: np.ndarray
    error: np.ndarray
    kinked: np.ndarray

    def weighted(self, weights: np.ndarray) -> "Slope":
        """The slope of a weighted sum of the outputs, whose errors add in quadrature."""
        error = np.hypot.reduce(weights * self.error, keepdims=True, initial=0.0)
        return Slope(np.array([weights @ self.value]), error, np.array([self.kinked.any()]))


class Differences(Protocol):
    """Finite differences of f around one point."""

    def along(self, direction: np.ndarray) -> Slope:
        """The directional derivative J*d, for the direction d."""

    def across(self, left: np.ndarray, right: np.ndarray) -> Slope:
        """The second derivative left'*H*right, where H is the Hessian."""


@dataclass(frozen=True)
class Kind:
    """One kind of derivative.

    `vector` says whether the vector of a product has the shape of f's inputs or of its outputs. A
    `diagonal` claim gives only the Jacobian's diagonal, and the checker multiplies that by the
    vector. `products` names the kinds to check instead when no matrix is available, as for a linear
    operator or a framework's own derivative.

    `exact(jacobian, f, x, v)` is the matrix by autodiff, where `jacobian` is `jax.jacfwd` or
    `jax.jacrev`. `measure(near, v, left, right)` is the matrix times the direction `right`, by
    finite differences; if its rows are inputs, it is multiplied by `left` as well.
    `derive(f, wrt, v)` is the symbolic derivative, where `wrt` and `v` are names of symbols.
    """

    name: str
    noun: str
    rows: Axis
    columns: Axis
    exact: Callable[..., Any]
    measure: Callable[[Differences, Any, Any, Any], Slope]
    derive: Callable[[Formula, str, str], Formula]
    vector: Axis = None
    order: int = 1
    needs_scalar: bool = False
    diagonal: bool = False
    products: tuple[str, ...] = ()
    if_transposed: str = ""
    if_misshapen: str = ""

    @property
    def takes_vector(self) -> bool:
        """Whether the claim has an argument for the vector."""
        return self.vector is not None and not self.diagonal

    @property
    def vector_noun(self) -> str:
        return (
            "cotangent" if self.vector == "outputs" else "tangent" if self.order == 1 else "vector"
        )


def _jvp(jacobian: Callable, f: Callable, x: Any, v: Any) -> Any:
    return jax.jvp(f, (x,), (v,))[1][:, None]


def symbol_for_output(name: str, f: Formula) -> nodes.Symbol:
    """A symbol of the shape of f's value, for a cotangent."""
    if len(f.shape) > 2:
        raise ShapeError("A cotangent must be a scalar, a vector or a matrix, and so must f.")
    kinds: tuple[nodes.Kind, ...] = ("scalar", "vector", "matrix")
    return nodes.Symbol(name, kinds[len(f.shape)], f.shape)


def _symbol(f: Formula, name: str) -> Formula:
    return Formula(nodes.symbol(f.symbol(name)), f.declared)


def _pairing(f: Formula, cotangent: str) -> Formula:
    """The inner product of f with the symbol of that name."""
    return builders.sum((f.T if f.node.row else f) * _symbol(f, cotangent))


def _directional(f: Formula, wrt: str, tangent: str) -> Formula:
    """The JVP as a formula, from two backward passes: Jv is the gradient of v'(J'u) by u."""
    name = next(f"u{k}" for k in count() if f"u{k}" not in {*f.symbols, *f.sizes})
    paired = Formula(f.node, (*f.declared, symbol_for_output(name, f)))
    backward = derivatives.grad(_pairing(paired, name), wrt)
    return Formula(derivatives.grad(_pairing(backward, tangent), name).node, f.declared)


_JACOBIAN = Kind(
    "jacobian",
    "Jacobian",
    rows="outputs",
    columns="inputs",
    exact=lambda jacobian, f, x, v: jacobian(f)(x),
    measure=lambda near, v, left, right: near.along(right),
    derive=lambda f, wrt, v: derivatives.jacobian(f, wrt),
    products=("vjp", "jvp"),
    if_transposed="A Jacobian has a row for each output and a column for each input.",
)
_GRADIENT = replace(
    _JACOBIAN,
    name="gradient",
    noun="gradient",
    rows=None,
    needs_scalar=True,
    if_transposed="Entry [i, j] must be the derivative by entry [i, j] of the variable.",
    if_misshapen="A gradient has its variable's shape: is a factor of the chain rule missing?",
)
_VJP = Kind(
    "vjp",
    "vector-Jacobian product",
    rows=None,
    columns="inputs",
    exact=lambda jacobian, f, x, v: jacobian(lambda x: v @ f(x))(x)[None],
    measure=lambda near, v, left, right: near.along(right).weighted(v),
    derive=lambda f, wrt, v: derivatives.grad(_pairing(f, v), wrt),
    vector="outputs",
    products=("vjp",),
    if_misshapen="A backward pass returns an array of the shape of each variable.",
)
_JVP = Kind(
    "jvp",
    "Jacobian-vector product",
    rows="outputs",
    columns=None,
    exact=_jvp,
    measure=lambda near, v, left, right: near.along(v),
    derive=_directional,
    vector="inputs",
    products=("jvp",),
    if_misshapen="A forward rule returns an array of the shape of f's value.",
)
_ENTRYWISE = replace(
    _JVP,
    name="entrywise",
    noun="entrywise derivative",
    derive=lambda f, wrt, v: derivatives.grad(builders.sum(f), wrt),
    diagonal=True,
    products=("vjp", "jvp"),
    if_misshapen="",
)
_HESSIAN = Kind(
    "hessian",
    "Hessian",
    rows="inputs",
    columns="inputs",
    exact=lambda jacobian, f, x, v: jax.jacfwd(jacobian(f))(x)[0],
    measure=lambda near, v, left, right: near.across(left, right),
    derive=lambda f, wrt, v: derivatives.hessian(f, wrt),
    order=2,
    needs_scalar=True,
    products=("hvp",),
)
_HVP = replace(
    _HESSIAN,
    name="hvp",
    noun="Hessian-vector product",
    rows=None,
    exact=lambda jacobian, f, x, v: jax.jvp(jacobian(f), (x,), (v,))[1],
    measure=lambda near, v, left, right: near.across(right, v),
    derive=derivatives.hvp,
    vector="inputs",
)

KINDS = {k.name: k for k in (_GRADIENT, _JACOBIAN, _HESSIAN, _HVP, _VJP, _JVP, _ENTRYWISE)}

EQUATION = replace(
    _JVP,
    name="equation",
    noun="left side",
    exact=lambda jacobian, f, x, v: f(x)[:, None],
    derive=lambda f, wrt, v: f,
    vector=None,
    order=0,
    products=(),
    if_misshapen="",
)
"""The derivative of order zero, which `equivalent` checks."""
