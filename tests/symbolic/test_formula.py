"""Building formulas in Python, and the array rules of their kernels."""

import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import matcalc as mc
from matcalc.errors import FormulaError, InputError, ShapeError

x, y, A = mc.vector("x", "n"), mc.vector("y", "m"), mc.matrix("A", "m", "n")
MATRIX = np.arange(6.0).reshape(2, 3) / 7
VECTOR = np.array([0.1, 0.2, 0.3])


def test_a_product_that_does_not_fit_says_what_would():
    with pytest.raises(ShapeError, match=r"A is m×n and y has m entries. A'\*y would fit"):
        A @ y


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: A + x, "Only a row broadcasts"),
        (lambda: mc.inv(A), "square"),
        (lambda: mc.softmax(A), "axis=1"),
        (lambda: x + np.ones(3), "Declare a symbol"),
        (lambda: np.ones(3) @ x, "Declare a symbol"),
        (lambda: x + mc.scalar("x"), "declared both"),
        (lambda: x * mc.scalar("n"), "both a symbol and a size"),
        (lambda: mc.vector("wrt"), "cannot name"),
        (lambda: mc.vector("exp"), "cannot name"),
        (lambda: mc.vector("x); import os"), "cannot name"),
        (lambda: mc.vector("x", 0), "positive integer"),
        (lambda: mc.matrix_power(A.T @ A, 0.5), "integer exponent"),
        (lambda: x / 0, "divided by zero"),
    ],
)
def test_bad_formulas_fail_as_they_are_built(build, cause):
    with pytest.raises(FormulaError, match=cause):
        build()


def test_formulas_are_immutable_values():
    formula = mc.norm(A @ x - y) ** 2
    with pytest.raises(AttributeError):
        formula.node = x.node
    formula(A=MATRIX, x=VECTOR, y=np.ones(2))
    assert pickle.loads(pickle.dumps(formula)) == mc.norm(A @ x - y) ** 2


def test_numpy_data_is_computed_in_float64_without_the_global_flag():
    result = (A @ x)(A=MATRIX, x=VECTOR)
    assert type(result) is np.ndarray and result.flags.writeable
    np.testing.assert_allclose(result, MATRIX @ VECTOR, rtol=1e-15, strict=True)
    assert jnp.ones(1).dtype == np.float32


@pytest.mark.parametrize(
    ("vector", "scale", "dtype"),
    [
        (np.float32([1, 2]), 0.1, np.float32),
        (np.float32([1, 2]), 3, np.float32),
        (np.int32([1, 2]), 3, np.float64),
        ([1, 2], 0.1, np.float64),
    ],
)
def test_integers_count_as_float64_and_python_scalars_never_promote(vector, scale, dtype):
    assert (mc.scalar("t") * x)(x=vector, t=scale).dtype == dtype


def test_jax_arguments_give_jax_results_under_transformations():
    formula = mc.norm(A @ x) ** 2
    gradients = jax.jit(jax.vmap(jax.grad(lambda v: formula(A=MATRIX, x=v))))(jnp.eye(3))
    assert isinstance(gradients, jax.Array)
    np.testing.assert_allclose(gradients, 2 * MATRIX.T @ MATRIX, rtol=1e-6)


def test_numpy_arguments_inside_jit_are_computed_at_once():
    result = jax.jit(lambda scale: scale * (A @ x)(A=MATRIX, x=VECTOR))(2.0)
    np.testing.assert_allclose(result, 2 * MATRIX @ VECTOR, rtol=1e-6)


def test_float32_products_ask_for_full_precision():
    hessian = mc.hessian("sum(softplus(X*w))", "w")
    lowered = jax.jit(lambda X, w: hessian(X=X, w=w)).lower(jnp.ones((4, 3)), jnp.ones(3))
    products = [line for line in lowered.as_text().splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_a_result_is_no_view_of_an_argument():
    assert not np.shares_memory(A.T(A=MATRIX), MATRIX)


def test_a_call_may_omit_what_it_does_not_need():
    gradient = mc.grad(y.T @ A @ x, x)
    np.testing.assert_allclose(gradient(A=MATRIX, y=np.ones(2)), MATRIX.sum(0))
    assert list(inspect.signature(gradient).parameters) == ["y", "A", "x"]


def test_a_size_is_also_a_number():
    assert (mc.sum(x) / mc.size("n"))(x=[1.0, 2.0, 6.0]) == 3
    np.testing.assert_array_equal(mc.eye("n")(n=2), np.eye(2))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"A": MATRIX}, r"needed for x \(vector\(n\)\)"),
        ({"A": MATRIX, "x": VECTOR, "xx": 1}, "Did you mean x"),
        ({"A": MATRIX, "x": VECTOR[:, None]}, r"x.ravel\(\)"),
        ({"A": MATRIX, "x": VECTOR[:2]}, "Sizes disagree"),
        ({"A": MATRIX, "x": []}, "x is empty"),
        ({"A": MATRIX, "x": 1j * VECTOR}, "x is complex"),
        ({"A": MATRIX, "x": [1, "two", 3]}, "the text 'two' at row 1"),
        ({"A": scipy.sparse.csr_array(MATRIX), "x": VECTOR}, "A is sparse"),
    ],
)
def test_bad_values_are_refused_by_name(values, cause):
    with pytest.raises(InputError, match=cause):
        (A @ x)(**values)


def test_int64_beside_a_jax_array_does_not_wrap():
    times = np.array([2**31, 1_700_000_000_000])
    result = (mc.scalar("t") * x)(x=times, t=jnp.array(1.0))
    np.testing.assert_allclose(result, times, rtol=1e-6)


def test_big_endian_data_is_read_by_value():
    square = x.T @ x
    assert square(x=VECTOR) == square(x=VECTOR.astype(">f8")) == pytest.approx(0.14)


def test_an_integer_beyond_float64_is_refused():
    with pytest.raises(InputError, match="beyond the range"):
        mc.scalar("t")(t=10**400)
