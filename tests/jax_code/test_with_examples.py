"""`grad`, `hessian`, `explain` and `check`, given a function and example arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from tests.jax_code.comparing import assert_same, draw
from tests.jax_code.programs import surrogate


def loss(w, X, y):
    return jnp.mean((X @ w - y) ** 2)


def affine(params, X, scale=1.0):
    return scale * jnp.sum(jnp.tanh(X @ params["w"] + params["b"]))


@pytest.fixture
def data():
    return draw(3, (5, 3), 5)


def test_the_variable_is_named_or_comes_first(data):
    w, X, y = data
    assert str(mc.grad(loss, "w", w, X, y)) == "2*X'*(X*w - y)/n"
    assert str(mc.hessian(loss, w, X=X, y=y)) == "2*X'*X/n"
    assert_same(mc.grad(loss, w, X, y, wrt=2)(w=w, X=X, y=y), jax.grad(loss, 2)(w, X, y))


def test_a_pytree_has_a_gradient_for_each_leaf():
    w, b, X = draw(3, (), (5, 3))
    params = {"w": w, "b": b}
    found = mc.grad(affine, "params", params, X, scale=2.0)(params=params, X=X, scale=3.0)
    truth = jax.grad(affine)(params, X, 3.0)
    assert_same(found, {f"params_{key}": leaf for key, leaf in truth.items()})
    with pytest.raises(InputError, match="one array to differentiate by, of params_b, params_w"):
        mc.hessian(affine, params, X)


def test_explain_ends_in_the_gradient(data):
    explanation = mc.explain(loss, "w", *data)
    assert "power rule" in str(explanation)
    assert_same(explanation.result(**dict(zip("wXy", data, strict=True))), jax.grad(loss)(*data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.grad(loss, "w"), "needs example arguments"),
        (lambda: mc.grad("x'x", "x", np.ones(2)), "Only a function takes example"),
        (lambda: mc.grad(lambda x, k: x**k, "k", 2.0, 3), "k holds no float"),
        (lambda: mc.grad(lambda x, k: x**k, "x", 2.0, 3)(x=2.0, k=4), "k is fixed at 3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_integer_examples():
    def f(w, y):
        return jnp.sum((w - y) ** 2)

    w, labels, soft = np.ones(3), np.arange(3), np.array([0.9, 0.1, 0.9])
    gradient = mc.grad(f, w, labels)
    assert str(gradient) == "2*(w - y)"
    np.testing.assert_allclose(gradient(w=w, y=soft), 2 * (w - soft))
    with pytest.raises(FormulaError, match="no derivative"):
        mc.grad(f, labels, w)
    with pytest.raises(InputError, match="read with y as bool"):
        mc.grad(lambda w, y: f(w, ~y), w, labels > 0)(w=w, y=labels)


def test_a_wrong_claim_is_shown_beside_the_right_formula(data):
    report = mc.check(loss, lambda w, X, y: X.T @ (X @ w - y) / len(y), *data)
    assert report.mistake == "factor"
    assert dict(report.details)["gradient"] == "2*X'*(X*w - y)/n"
    point = dict(zip("wXy", report.point, strict=True))
    np.testing.assert_allclose(report.derivative(**point), report.expected)


def test_a_claim_may_use_the_sizes_of_the_function(data):
    assert mc.check(loss, "2*X'*(X*w - y)/n", *data)
    assert mc.check(loss, "2*X'*(X*w + y)/n", *data).mistake == "sign"


def test_a_derived_formula_passes_with_its_closure_and_pytree():
    w, b, X = draw(3, (), (5, 3))

    def f(params):
        return affine(params, X)

    claim = mc.grad(f, "params_w", {"w": w, "b": b})
    assert mc.check(f, claim, {"w": w, "b": b}, wrt="params['w']")


def test_the_formula_is_for_the_array_at_fault_and_the_kind_of_claim():
    def layer(X, W):
        return X @ W

    def backward(X, W, G):
        return G @ W.T, -X.T @ G

    report = mc.check(layer, backward, *draw((4, 3), (3, 2)), wrt=(0, 1), kind="vjp")
    assert str(report.derivative) == "X'*G"


@pytest.mark.parametrize("rule", [surrogate, jax.lax.stop_gradient])
def test_a_custom_rule_is_not_shown_as_the_right_derivative(rule):
    report = mc.check(lambda x: jnp.sum(rule(x) + x**2), None, *draw(3))
    assert report.verdict == "wrong" and report.derivative is None
