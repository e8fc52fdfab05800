"""The product and chain rules. They take functions, and combine those functions' Jacobians."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, float_dtype, full_precision, is_jax, to_host
from matcalc.checking import Report
from matcalc.checking.kinds import KINDS
from matcalc.checking.questions.functions import check_functions
from matcalc.checking.questions.options import Options
from matcalc.checking.subjects.inspection import reach_of
from matcalc.checking.subjects.scope import checking_scope
from matcalc.errors import InputError
from matcalc.identities.identity import BOTH_MODES, Identity, Sides
from matcalc.symbolic.builders import matrix, vector
from matcalc.symbolic.formula import Formula


@dataclass(frozen=True)
class Composition:
    """How a rule's arguments fit together.

    `parameters` declares them, with the point last. `value` is the function that is differentiated,
    `parts` gives the values of the statement's symbols, and `example` draws arguments.
    """

    text: str
    latex: str
    parameters: dict[str, str]
    value: Callable[..., Any]
    parts: Callable[..., dict[str, Any]]
    example: Callable[[np.random.Generator], tuple]


class Rule(Identity):
    """An identity about functions. In its statement, J_f is the Jacobian of f."""

    def __init__(self, statement: Callable[[], Sides], kind: str, composition: Composition) -> None:
        self._composition = composition
        super().__init__(statement, kind, (), None)
        self.wrt = list(composition.parameters)[-1]
        self._declare(composition.parameters)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self._bind(args, kwargs)
        for name, declaration in self._composition.parameters.items():
            if declaration != "function":
                values[name] = as_real(values[name], name)
            elif not callable(values[name]):
                raise InputError(f"{name} must be a function, not {type(values[name]).__name__}.")
        data = [value for value in values.values() if not callable(value)]
        if is_jax(*data):
            return self._apply(values, float_dtype(*data))
        with checking_scope(reach_of(*filter(callable, values.values()))):
            return to_host(self._apply(values, float_dtype(*data)))

    def _apply(self, values: dict[str, Any], dtype: np.dtype) -> jax.Array:
        values = {name: v if callable(v) else jnp.asarray(v, dtype) for name, v in values.items()}
        with full_precision():
            result = self.result(**self._composition.parts(**values))
            shape = jnp.shape(self._composition.value(**values)) + values[str(self.wrt)].shape
        return result.reshape(shape).astype(dtype)

    def verify(self, seed: int = 0) -> Report:
        """Check the rule on drawn nonlinear functions against `jax.jacfwd` and `jax.jacrev`."""
        *fixed, point = self._composition.example(np.random.default_rng(seed))
        options = Options(0, KINDS[self.kind], seed=seed, modes=BOTH_MODES)
        return check_functions(
            lambda z: self._composition.value(*fixed, jnp.asarray(z)),
            lambda z: self(*fixed, jnp.asarray(z)),
            [point],
            {},
            options,
        )

    def _left_text(self) -> str:
        return self._composition.text

    def _left_latex(self) -> str:
        return self._composition.latex


def _linearised(name: str, function: Callable, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A function's value as a vector, and its Jacobian as a matrix."""

    def flat(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (jnp.ravel(jnp.asarray(function(x), x.dtype)),) * 2

    try:
        jacobian, value = jax.jacfwd(flat, has_aux=True)(point)
    except jax.errors.JAXTypeError as error:
        raise InputError(f"JAX cannot differentiate {name}. Write it with jax.numpy.") from error
    return value, jacobian.reshape(value.size, point.size)


def _factors(y: Callable, x: Callable, z: jax.Array, **constants: jax.Array) -> dict[str, Any]:
    (left, J_y), (right, J_x) = _linearised("y", y, z), _linearised("x", x, z)
    return {"y": left, "x": right, "J_y": J_y, "J_x": J_x, **constants}


def _links(f: Callable, g: Callable, x: jax.Array) -> dict[str, Any]:
    J_g = _linearised("g", g, x)[1]
    return {"J_f": _linearised("f", f, jnp.asarray(g(x), x.dtype))[1], "J_g": J_g}


def _layer(outputs: int, inputs: int, rng: np.random.Generator) -> Callable:
    weights, bias = rng.standard_normal((outputs, inputs)) / 2, rng.standard_normal(outputs)
    return lambda z: jnp.sin(weights @ z + bias)


def _rule(kind: str, composition: Composition) -> Callable[[Callable[[], Sides]], Rule]:
    return lambda statement: Rule(statement, kind, composition)


def _function_of_z(name: str, size: str) -> tuple[Formula, Formula]:
    return vector(name, size), matrix(f"J_{name}", size, "k")


@_rule(
    "gradient",
    Composition(
        "grad(y(z)'*x(z), z)",
        r"\nabla_{z}\left[y(z)^\top x(z)\right]",
        {"y": "function", "x": "function", "z": "array"},
        lambda y, x, z: jnp.vdot(jnp.asarray(y(z)), jnp.asarray(x(z))),
        _factors,
        lambda rng: (_layer(5, 3, rng), _layer(5, 3, rng), rng.standard_normal(3)),
    ),
)
def product_rule() -> Sides:
    """The gradient of the dot product of two functions, from their Jacobians J."""
    (y, J_y), (x, J_x) = _function_of_z("y", "n"), _function_of_z("x", "n")
    return y.T @ x, J_y.T @ x + J_x.T @ y


@_rule(
    "gradient",
    Composition(
        "grad(y(z)'*A*x(z), z)",
        r"\nabla_{z}\left[y(z)^\top A\,x(z)\right]",
        {"y": "function", "A": "matrix(m,n)", "x": "function", "z": "array"},
        lambda y, A, x, z: jnp.ravel(jnp.asarray(y(z))) @ A @ jnp.ravel(jnp.asarray(x(z))),
        _factors,
        lambda rng: (
            _layer(4, 3, rng),
            rng.standard_normal((4, 5)),
            _layer(5, 3, rng),
            rng.standard_normal(3),
        ),
    ),
)
def bilinear_product_rule() -> Sides:
    """The gradient of a bilinear form in two functions, from their Jacobians J."""
    (y, J_y), (x, J_x) = _function_of_z("y", "m"), _function_of_z("x", "n")
    A = matrix("A", "m", "n")
    return y.T @ A @ x, J_y.T @ A @ x + J_x.T @ A.T @ y


@_rule(
    "jacobian",
    Composition(
        "jacobian(f(g(x)), x)",
        r"\frac{\partial}{\partial x}\left[f(g(x))\right]",
        {"f": "function", "g": "function", "x": "array"},
        lambda f, g, x: jnp.asarray(f(jnp.asarray(g(x)))),
        _links,
        lambda rng: (_layer(4, 5, rng), _layer(5, 3, rng), rng.standard_normal(3)),
    ),
)
def chain_rule() -> Sides:
    """The Jacobian of a composition is the product of the Jacobians, with that of f at g(x)."""
    return vector("f", "m"), matrix("J_f", "m", "k") @ matrix("J_g", "k", "n")
