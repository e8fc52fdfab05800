"""Compare a text, its gradient and its exports with a plain NumPy function of the same values."""

import inspect

import numpy as np

import matcalc as mc
from tests.symbolic.references import assert_close, declarations, run_exported

STEP = 1e-5  # Central differences are then right to about 1e-10.
TOLERANCE = 1e-7


def used_by(function, values):
    return {name: values[name] for name in inspect.signature(function).parameters}


def differences(function, values, wrt):
    """The derivative by central differences. By a complex z it is ∂/∂Re z + i ∂/∂Im z."""
    point = np.asarray(values[wrt])

    def slope(direction):
        ahead, behind = (function(**values | {wrt: point + h * direction}) for h in (STEP, -STEP))
        return (np.asarray(ahead) - np.asarray(behind)) / (2 * STEP)

    units = np.eye(point.size).reshape(-1, *point.shape)
    slopes = [slope(e) + 1j * slope(1j * e) if np.iscomplexobj(point) else slope(e) for e in units]
    return np.stack(slopes, axis=-1).reshape(np.shape(slopes[0]) + point.shape)


def expected_derivative(formula, function, values, wrt):
    slope = differences(function, values, wrt)
    return (slope + slope.conj().T) / 2 if formula.symbols[wrt].self_adjoint else slope


def derivative_of(formula, wrt):
    return (mc.jacobian if formula.shape else mc.grad)(formula, wrt)


def assert_means(text, function, wrt, values, **declared):
    """The value, the derivative and its printed text are right. Nothing is compiled."""
    own = used_by(function, values)
    formula = mc.parse(text, **declared)
    assert_close(run_exported(formula, "numpy", values), function(**own))
    derivative = derivative_of(formula, wrt)
    expected = expected_derivative(formula, function, own, wrt)
    assert_close(run_exported(derivative, "numpy", values), expected, TOLERANCE)
    assert "einsum" not in str(derivative) + derivative.latex()
    if derivative.caption is None:
        again = mc.parse(str(derivative), **declarations(derivative))
        assert_close(run_exported(again, "numpy", values), expected, TOLERANCE)


def assert_compiles(text, function, wrt, values, **declared):
    """The derivative is right as a kernel, and as JAX and PyTorch code."""
    own = used_by(function, values)
    formula = mc.parse(text, **declared)
    derivative = derivative_of(formula, wrt)
    expected = expected_derivative(formula, function, own, wrt)
    assert_close(derivative(**own), expected, TOLERANCE)
    assert_close(run_exported(derivative, "torch", values), expected, TOLERANCE)
    assert_close(run_exported(derivative, "jax", values), expected, TOLERANCE)
