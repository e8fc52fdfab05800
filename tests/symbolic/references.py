"""Values for a formula's symbols, and its derivatives by autodiff of the literal evaluation."""

import inspect
from functools import partial

import jax
import numpy as np
import pytest

from matcalc.symbolic.expression.nodes import names_in
from matcalc.symbolic.expression.sizes import size_value

AUTODIFF = {"grad": jax.grad, "jacobian": jax.jacfwd, "hessian": jax.hessian}


def draw(formula, seed=0, sizes=None):
    """Unequal sizes that make matrices tall, positive vectors, and invertible square matrices."""
    rng = np.random.default_rng(seed)
    shapes = [symbol.shape for symbol in formula.declared]
    rows = {shape[0] for shape in shapes if len(set(shape)) == 2}
    names = sorted(names_in(*shapes), key=lambda name: (name in rows, name))
    sizes = sizes or {name: 2 + place for place, name in enumerate(names)}
    values = {}
    for name, kind, shape, _, is_complex in formula.declared:
        lengths = [size_value(size, sizes) for size in shape]
        value = rng.normal(size=lengths) / 2 if len(shape) == 2 else rng.uniform(0.5, 1.5, lengths)
        if len(shape) == 2 and shape[0] == shape[1]:
            value += 2 * np.eye(lengths[0])
        value = value + 0.5j * rng.normal(size=lengths) if is_complex else value
        is_gram = kind in ("symmetric", "spd", "hermitian")
        values[name] = value @ value.conj().T if is_gram else np.asarray(value)
    return values


def autodiff(operation, formula, wrt, values):
    with jax.enable_x64(True):
        derivative = AUTODIFF[operation](lambda x: formula.literal(**{**values, wrt: x}))
        return np.array(jax.jit(derivative)(values[wrt]))


def exported(formula, library="numpy"):
    module = {}
    exec(formula.code(library), module)
    return module["f"]


def run_exported(formula, library, values):
    """The result of a formula's code, as a NumPy array. The code takes the values that it knows."""
    function = exported(formula, library)
    given = {
        name: values[name] for name in inspect.signature(function).parameters if name in values
    }
    if library == "torch":
        torch = pytest.importorskip("torch")
        tensors = {x: torch.tensor(v) for x, v in given.items() if hasattr(v, "dtype")}
        return function(**given | tensors).numpy()
    arrays = {name: value for name, value in given.items() if hasattr(value, "dtype")}
    function = partial(function, **{x: v for x, v in given.items() if x not in arrays})
    with jax.enable_x64(True):  # One program compiles faster than each operation by itself.
        return np.array((jax.jit(function) if library == "jax" else function)(**arrays))


def declarations(formula):
    return {name: symbol.declaration for name, symbol in formula.symbols.items()}


def assert_close(got, expected, tolerance=1e-10):
    expected = np.asarray(expected)
    scale = max(1.0, np.abs(expected).max())
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale, strict=True)
