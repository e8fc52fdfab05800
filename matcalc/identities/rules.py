"""The product and chain rules. Their calls take JAX functions, of arrays of any shape."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from matcalc.arrays import as_real
from matcalc.identities.identity import Identity, Sides
from matcalc.symbolic.builders import FunctionSymbol, function, matrix, vector
from matcalc.symbolic.compiling.binding import value_shape
from matcalc.symbolic.formula import Formula


class Rule(Identity):
    """An identity about functions of vectors. A call flattens other arrays, then reshapes back.

    `feeds` maps a function to the one whose value it takes: {"f": "g"} for f(g(x)). Any other
    function takes the variable.
    """

    feeds: dict[str, str]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values, wrt = self._bind(args, kwargs), str(self.wrt)
        point = as_real(values[wrt], wrt)
        shapes: dict[str, tuple[int, ...]] = {wrt: point.shape}
        for name in (name for name in self._names[::-1] if self.result.symbols[name].takes):
            given, takes = values[name], shapes[self.feeds.get(name, wrt)]
            shapes[name] = value_shape(given, name, [takes])
            values[name] = lambda x, given=given, takes=takes: jnp.ravel(given(x.reshape(takes)))
        outputs = shapes[self._names[0]] if self.kind == "jacobian" else ()
        return self.result(**values | {wrt: point.ravel()}).reshape(outputs + point.shape)


def _rule(
    kind: str, *parameters: Formula | FunctionSymbol, **feeds: str
) -> Callable[[Callable[[], Sides]], Rule]:
    """A decorator that states a `Rule`. The last of `parameters` is the variable."""
    symbols = tuple(p.symbol if isinstance(p, FunctionSymbol) else p for p in parameters)

    def rule(statement: Callable[[], Sides]) -> Rule:
        identity = Rule(statement, kind, symbols, symbols[-1])
        identity.feeds = feeds
        return identity

    return rule


z, A = vector("z", "k"), matrix("A", "m", "n")
x = function("x", "vector(k) -> vector(n)")
y, y_of_other_size = (function("y", f"vector(k) -> vector({size})") for size in "nm")
f, g = function("f", "vector(k) -> vector(m)"), function("g", "vector(n) -> vector(k)")
point = vector("x", "n")


@_rule("gradient", y, x, z)
def product_rule() -> Sides:
    """The gradient of the dot product of two functions, from their Jacobians J."""
    return y(z).T @ x(z), y.derivative()(z).T @ x(z) + x.derivative()(z).T @ y(z)


@_rule("gradient", y_of_other_size, A, x, z)
def bilinear_product_rule() -> Sides:
    """The gradient of a bilinear form in two functions, from their Jacobians J."""
    y = y_of_other_size
    return y(z).T @ A @ x(z), y.derivative()(z).T @ A @ x(z) + x.derivative()(z).T @ A.T @ y(z)


@_rule("jacobian", f, g, point, f="g")
def chain_rule() -> Sides:
    """The Jacobian of a composition is the product of the Jacobians, with that of f at g(x)."""
    return f(g(point)), f.derivative()(g(point)) @ g.derivative()(point)
