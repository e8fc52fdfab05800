"""What `minimize` was given, as a function of one flat vector, with its derivatives."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, as_real, float_dtype, is_jax
from matcalc.errors import FormulaError, InputError
from matcalc.symbolic.derivatives import grad, hessian
from matcalc.symbolic.expression.nodes import walk
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import is_piecewise
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import parse

Values: TypeAlias = dict[str, Any]
"""Arrays by name. For a JAX function each may be a pytree of arrays."""

_KINDS = ("scalar", "vector", "matrix")
_POSITIONAL = ""  # The name of a start that was passed without one.

# JAX's primitives that join pieces, and those whose slope fades to zero.
_PIECES = {"abs", "clamp", "max", "min", "reduce_max", "reduce_min", "select_n", "sign"}
_UNDERFLOWING = {
    "atan",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "igamma",
    "igammac",
    "logistic",
    "tanh",
}


@dataclass(frozen=True)
class _FormulaKernels:
    """A formula's value, and the gradient and Hessian that the engine derives from it."""

    formula: Formula
    reading: str  # Formulas compare without their declarations.
    variables: tuple[str, ...]
    fixed: tuple[tuple[str, Hashable], ...]  # Sizes and functions, which are not traced.

    def is_piecewise(self, x: Values, others: Values) -> bool:
        return any(map(is_piecewise, walk(self.formula.program)))

    def check(self, x: Values, others: Values) -> None:
        """Refuse concrete values that are not what they were declared to be."""
        self.formula(**x, **others, **dict(self.fixed))

    def constrained(self, x: Values) -> Values:
        symbols = self.formula.symbols
        return {k: (v + v.T) / 2 if symbols[k].symmetric else v for k, v in x.items()}

    def value(self, x: Values, others: Values) -> Array:
        value = self.formula(**x, **others, **dict(self.fixed))
        for name in self.variables:
            if self.formula.symbols[name].kind == "spd":
                value += 0 * jnp.linalg.cholesky(x[name]).sum()  # NaN outside the cone.
        return value

    def gradient(self, x: Values, others: Values) -> Values:
        return {name: _derived(grad, self, name)(**x, **others, **dict(self.fixed)) for name in x}

    def hessian(self, x: Values, others: Values) -> Array | None:
        if len(x) > 1:
            return None
        return _derived(hessian, self, *x)(**x, **others, **dict(self.fixed))


@lru_cache(maxsize=128)
def _derived(derive: Callable[..., Formula], kernels: _FormulaKernels, name: str) -> Formula:
    return derive(kernels.formula, name)


@dataclass(frozen=True)
class _FunctionKernels:
    """A JAX function, whose derivatives are JAX's."""

    function: Callable[..., Array]
    fixed: tuple[tuple[str, Hashable], ...]

    def is_piecewise(self, x: Values, others: Values) -> bool:
        """Smooth functions such as softplus use pieces too, so an exponential rules it out."""
        used = set(_primitives(jax.make_jaxpr(self.value)(x, others)))
        return bool(used & _PIECES) and not used & _UNDERFLOWING

    def check(self, x: Values, others: Values) -> None:
        """A function declares nothing."""

    def constrained(self, x: Values) -> Values:
        return x

    def value(self, x: Values, others: Values) -> Array:
        positional, named = ([x[_POSITIONAL]], {}) if _POSITIONAL in x else ([], x)
        value = jnp.asarray(self.function(*positional, **named, **others, **dict(self.fixed)))
        if value.shape:
            raise InputError(f"minimize needs a scalar function, but it has shape {value.shape}.")
        return value

    def gradient(self, x: Values, others: Values) -> Values:
        return jax.grad(self.value)(x, others)

    def hessian(self, x: Values, others: Values) -> None:
        return None


def _primitives(program: object) -> Iterator[str]:
    """The names of those in a jaxpr, at any depth."""
    for equation in getattr(program, "eqns", ()):
        yield equation.primitive.name
        for inner in jax.tree.leaves(list(equation.params.values())):
            yield from _primitives(inner)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """The objective as a function of the entries of all its variables, in one vector."""

    start: Values
    others: Values
    kernels: _FormulaKernels | _FunctionKernels = field(metadata={"static": True})

    def split(self, x: Array) -> Values:
        """The variables in a vector, or along the last axis of a stack of vectors."""
        leaves, structure = jax.tree.flatten(self.start)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])
        parts = (
            x[..., end - leaf.size : end].reshape(x.shape[:-1] + leaf.shape)
            for leaf, end in zip(leaves, ends, strict=True)
        )
        return jax.tree.unflatten(structure, parts)

    def variables(self, x: Array) -> Values:
        """The variables at x. A symmetric one is exactly so."""
        return self.kernels.constrained(self.split(x))

    def value(self, x: Array) -> Array:
        return self.kernels.value(self.variables(x), self.others).astype(x.dtype)

    def gradient(self, x: Array) -> Array:
        return flattened(self.kernels.gradient(self.variables(x), self.others))

    def hessian(self, x: Array) -> Array:
        derived = self.kernels.hessian(self.variables(x), self.others)
        return jax.jacfwd(self.gradient)(x) if derived is None else derived.reshape(len(x), -1)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), self.gradient(x)

    def is_piecewise(self) -> bool:
        """Whether the objective can be exactly level, rather than by underflow."""
        return self.kernels.is_piecewise(self.start, self.others)


def flattened(values: Values) -> Array:
    """The entries of all the arrays, in one vector."""
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(values)])


def read_problem(
    f: Any, wrt: Any, declarations: Mapping[str, Formula | str], values: Values
) -> tuple[Problem, Callable[[Values], Any]]:
    """The problem, with host arrays still on the host; and how to present its variables."""
    listed = isinstance(wrt, list | tuple) and all(isinstance(w, str | Formula) for w in wrt)
    named = list(wrt) if listed else [wrt]
    kernels: _FormulaKernels | _FunctionKernels
    if isinstance(f, str | Formula):
        kernels, arrays = _read_formula(f, named, declarations, values)
        names = list(kernels.variables)
    elif callable(f) and not declarations:
        if not listed and not isinstance(wrt, str):
            named, values = [_POSITIONAL], {_POSITIONAL: wrt, **values}
        fixed = {k: v for k, v in values.items() if k not in named and _is_option(v)}
        arrays = {k: _read_tree(v, k or "The start") for k, v in values.items() if k not in fixed}
        kernels, names = _FunctionKernels(f, tuple(fixed.items())), named
    else:
        raise InputError("minimize takes a formula or its text, or a JAX function undeclared.")
    if not names or len(set(names)) < len(names):
        raise InputError(f"wrt is {wrt!r}, and must name each variable once.")
    for name in names:
        if name not in arrays:
            raise InputError(f"A starting point is needed. Pass it as {name}=.")

    start = {name: arrays.pop(name) for name in names}
    leaves = jax.tree.leaves((start, arrays))
    dtype = float_dtype(*leaves)

    def cast(leaf: Any) -> Array:
        return leaf.astype(dtype) if is_jax(leaf) else np.asarray(leaf, dtype)

    def cast_unless_index(leaf: Any) -> Array:
        """A function may index by integers, unless they would wrap around on their way into JAX."""
        indexes = isinstance(kernels, _FunctionKernels) and _fits_int32(leaf)
        return leaf if indexes else cast(leaf)

    others = jax.tree.map(cast_unless_index, arrays)
    problem = Problem(jax.tree.map(cast, start), others, kernels)
    return problem, lambda x: {name: x[name] for name in names} if listed else x[names[0]]


def _fits_int32(leaf: Any) -> bool:
    if not hasattr(leaf, "dtype") or leaf.dtype.kind not in "iub":
        return False
    return is_jax(leaf) or bool((leaf == leaf.astype(np.int32)).all())


def _is_option(value: object) -> bool:
    return value is None or isinstance(value, int | str) or callable(value)


def _read_tree(value: Any, name: str) -> Any:
    """An array, or a pytree of them. A list of numbers is one array."""

    def is_array(part: object) -> bool:
        numbers = (int, float, np.number)
        return isinstance(part, list) and all(isinstance(x, numbers) for x in jax.tree.leaves(part))

    return jax.tree.map(lambda leaf: _read_array(leaf, name), value, is_leaf=is_array)


def _read_array(value: Any, name: str) -> Array | float:
    """A concrete scalar counts as a Python one: it decides neither the precision nor the device."""
    array = as_real(value, name)
    return array if array.ndim or isinstance(array, jax.core.Tracer) else float(array)


def _read_formula(
    f: Formula | str, named: list, declarations: Mapping[str, Formula | str], values: Values
) -> tuple[_FormulaKernels, Values]:
    if not all(isinstance(w, str | Formula) for w in named):
        raise InputError("wrt must name the variable, whose start is then passed by keyword.")
    declared: dict[str, Formula | str] = {
        name: value for name, value in values.items() if isinstance(value, str)
    }
    functions = {k: v for k, v in values.items() if callable(v)}
    arrays = {k: _read_array(v, k) for k, v in values.items() if k not in declared | functions}
    declared |= {str(w): w for w in named if isinstance(w, Formula)} | dict(declarations)
    if isinstance(f, str):
        shaped = {k: _KINDS[np.ndim(v)] for k, v in arrays.items() if np.ndim(v) < len(_KINDS)}
        kinds = {canonical_name(name): kind for name, kind in (shaped | declared).items()}
        formula = _parsed(f, tuple((name, kind, repr(kind)) for name, kind in kinds.items()))
    elif declarations:
        raise InputError("declarations= applies to text. This formula has its own.")
    else:
        formula = f
    if formula.shape:
        raise FormulaError(f"minimize needs a scalar formula, but {formula} is not one.")
    sizes = {name: values[name] for name in arrays if name in formula.sizes}
    arrays = {canonical_name(k): v for k, v in arrays.items() if k not in sizes}
    variables = tuple(formula.symbol(w).name for w in named)
    fixed = tuple((sizes | functions).items())
    return _FormulaKernels(formula, formula.reading(), variables, fixed), arrays


@lru_cache(maxsize=128)
def _parsed(text: str, kinds: tuple[tuple[str, Formula | str, str], ...]) -> Formula:
    """The formula. A value that it does not use is most likely a misspelt name or option."""
    declarations = {name: kind for name, kind, _ in kinds}
    formula = parse(text, **declarations)
    used = {name for name, p in formula.__signature__.parameters.items() if p.default is p.empty}
    if unused := [name for name in declarations if name in formula.symbols and name not in used]:
        raise InputError(
            f"The formula has no symbol {unused[0]!r}. It has {', '.join(sorted(used))}."
        )
    return formula
