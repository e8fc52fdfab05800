"""What `from_function` prints, and where its formula holds."""

import pickle

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax.numpy import linalg as la

import matcalc as mc
from matcalc.errors import InputError
from tests.jax_code.comparing import assert_same, draw


def root(S):
    values, vectors = la.eigh(S)
    return vectors @ jnp.diag(jnp.sqrt(values)) @ vectors.T


def by_cholesky(x, S):
    return x @ jsp.linalg.cho_solve((la.cholesky(S), True), x)


def variance(x):
    return jnp.var(x, ddof=1)


@pytest.mark.parametrize(
    ("f", "shapes", "text"),
    [
        (lambda A, w: jnp.trace(A @ jnp.diag(w)), [(3, 3), 3], "tr(A*diag(w))"),
        (lambda A, b: la.solve(A, b) * la.slogdet(A)[1], [(3, 3), 3], "inv(A)*b*logdet(A)"),
        (lambda X: la.norm(X, axis=1), [(4, 3)], "norm(X, axis=1)"),
        (lambda z: jax.nn.softmax(z) - jax.nn.logsumexp(z), [3], "softmax(z) - logsumexp(z)"),
        (lambda X, w: jax.vmap(lambda x: x @ w)(X)[1:], [(4, 3), 3], "(X*w)(2:n)"),
        (lambda x: x / jnp.sqrt(len(x)) / 3, [3], "(x/sqrt(n))/3"),
    ],
)
def test_text(f, shapes, text):
    assert str(mc.from_function(f, *draw(*shapes))) == text


def test_factorisations_are_seen_through():
    x, S = draw(3, (3, 3))
    assert str(mc.grad(by_cholesky, "x", x, S)) == "2*inv((S + S')/2)*x"
    assert str(mc.simplify(mc.from_function(root, S))) == "sqrtm((S + S')/2)"


def test_sizes_that_are_equal_by_chance_stay_apart():
    def f(X, w):
        return jnp.mean(X @ w)

    gradient = mc.grad(f, "w", *draw((3, 3), 3))
    X, w = draw((5, 2), 2)
    assert_same(gradient(X=X, w=w), jax.grad(f, 1)(X, w))


def test_another_formula_at_other_sizes_is_refused():
    formula = mc.from_function(lambda x: x.sum() if len(x) < 50 else x.max(), *draw(3))
    assert formula(x=jnp.ones(4)) == 4
    with pytest.raises(InputError, match="another formula at the shapes"):
        formula(x=jnp.ones(60))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jnp.sum(jnp.minimum(x, min(len(x), 7)) ** 2),
        lambda x: jnp.sum(x * (jax.lax.stop_gradient(x) if len(x) < 6 else x)),
    ],
)
def test_a_formula_that_differs_only_at_short_lengths(f):
    x = jnp.array([1.0, 2, 5, 6])
    assert_same(mc.grad(f, x)(x=x), jax.grad(f)(x))
    with pytest.raises(InputError, match="another formula at the shapes"):
        mc.grad(f, jnp.ones(9))(x=x)


def test_a_size_of_one_is_like_any_other():
    def f(w, X):
        return jnp.mean(jax.nn.relu(X @ w) ** 3)

    w, X = draw(2, (1, 2))
    assert_same(mc.grad(f, *draw(3, (4, 3)))(w=-w, X=-X), jax.grad(f)(-w, -X))


@pytest.mark.slow
@jax.enable_x64(False)
def test_integers_keep_all_their_digits():
    def f(x, key, labels):
        return jnp.sum(x * jax.random.normal(key, x.shape, x.dtype) * labels)

    x, labels = jnp.ones(3, "float32"), jnp.arange(3, dtype="int32")
    gradient = mc.grad(f, x, jax.random.PRNGKey(0), labels)
    key = jnp.array([2**31 + 1, 2**25 + 1], "uint32")
    assert_same(gradient(x=x, key=key, labels=labels), jax.grad(f)(x, key, labels), 1e-6)
    with pytest.raises(InputError, match="read with key as uint32"):
        gradient(x=x, key=jnp.array([0.5, 1]), labels=labels)


def test_closures_and_parts_travel_with_the_formula():
    x, A = draw(3, (4, 3))

    def f(x):
        return jnp.sort(A @ x)[1] ** 2

    formula = mc.from_function(f, x)
    assert str(formula) == "sort(A*x)(2)^2"
    assert_same(mc.grad(formula, "x")(x=2 * x), jax.grad(f)(2 * x))


@jax.enable_x64(False)
def test_float64_host_data_keep_their_digits_without_x64():
    x, scale = np.array([0.7, 0.1, 0.3]), 0.123456789012345
    gradient = mc.grad(lambda x: scale * jnp.sort(x)[1] ** 2 + jnp.arange(3.0) @ x, x)
    truth = np.array([0, 1, 2 + 2 * scale * 0.3])
    assert_same(gradient(x=x), truth, 1e-14)
    assert_same(jax.jit(lambda x: gradient(x=x))(x), np.float32(truth), 1e-6)


@jax.enable_x64(False)
def test_closures_and_random_numbers_stay_in_float32_without_x64():
    x, a = np.ones(3), np.array([0.1, 0.2, 0.3])
    for f in (lambda x: jnp.dot(a, x), lambda x: x @ jax.random.normal(jax.random.key(0), (3,))):
        gradient = mc.grad(f, x)
        assert_same(gradient(x=x), jax.grad(f)(x), 1e-6)


def test_a_formula_is_exported_and_pickled():
    gradient, x = mc.grad(variance, np.ones(3)), np.arange(5.0)
    exported = {}
    exec(gradient.code("numpy"), exported)
    gradient(x=x)  # A call fills the formula's cache of readings.
    for function in (exported["f"], pickle.loads(pickle.dumps(gradient))):
        np.testing.assert_allclose(function(x=x), (x - 2) / 2)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, "cannot trace"),
        (lambda x: np.sin(x), "cannot trace"),
        (lambda x: (x, x), "one array"),
        (jnp.argmax, "not float32 or float64"),
        ("x'x", "needs a function"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(InputError, match=message):
        mc.from_function(f, np.ones(2))
