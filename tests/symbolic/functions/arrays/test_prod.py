"""The derivatives of `prod` at zeros and extreme scales, against exact arithmetic."""

import math
from fractions import Fraction
from itertools import permutations

import jax
import numpy as np
import pytest

import matcalc as mc
from tests.symbolic.references import exported, run_exported

LIBRARIES = ["numpy", "jax", pytest.param("torch", marks=pytest.mark.slow)]


def product_without(x, *omitted):
    return float(math.prod(Fraction(float(v)) for k, v in enumerate(x) if k not in omitted))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("dtype", "large"), [(np.float64, 1e200), (np.float32, 1e25)])
def test_the_gradient_is_in_range_when_partial_products_are_not(library, dtype, large):
    rows = np.array([*permutations([large, -3 * large, 1 / large, 0.7 / large])], dtype)
    found = run_exported(mc.grad("sum(prod(X, axis=1))", "X"), library, {"X": rows})
    expected = np.array([[product_without(x, i) for i in range(4)] for x in rows], dtype)
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps, strict=True)


def test_the_hessian_is_in_range_when_partial_products_are_not():
    x = np.array([1e120, 1e120, 1e120, 1e-120, 1e-120, 1e-120])
    expected = [[(i != j) * product_without(x, i, j) for j in range(6)] for i in range(6)]
    np.testing.assert_allclose(mc.hessian("prod(x)", "x")(x=x), expected, rtol=1e-15)


def test_zeros_among_entries_whose_product_overflows():
    x = np.array([0, 0, *[1e300] * 8])
    np.testing.assert_array_equal(mc.grad("prod(x)", "x")(x=x), np.zeros(10))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_long_vector_in_float32(library):
    x = np.repeat(np.float32([0.75, 4 / 3]), 200_000)
    found = run_exported(mc.grad("prod(x)", "x"), library, {"x": x})
    np.testing.assert_allclose(found, np.exp(np.log(np.float64(x)).sum()) / x, rtol=1e-2)


def test_jax_differentiates_the_gradient_at_a_zero():
    x = np.float32([3, 0, 40, 0.5])
    expected = [[(i != j) * product_without(x, i, j) for j in range(4)] for i in range(4)]
    gradient = exported(mc.grad("prod(x)", "x"), "jax")
    np.testing.assert_allclose(jax.jit(jax.jacrev(gradient))(x), expected, rtol=1e-6)


def test_a_subnormal_entry():
    found = mc.grad("prod(x)", "x")(x=np.array([1e-310, 2, 3]))
    np.testing.assert_allclose(found, [6, 3e-310, 2e-310], atol=1e-309)  # XLA may flush them.
