"""Functions in JAX: custom rules, precision, and its caches."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from tests.checking.examples import A, W, X, x


def sine_with_rule(sign):
    sine = jax.custom_vjp(lambda x: jnp.sin(x))
    sine.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (sign * g * jnp.cos(x),))
    return sine


def test_custom_rules_are_checked_and_never_trusted():
    def broken(x):
        return sine_with_rule(-1)(x).sum()

    assert mc.check(sine_with_rule(1), None, x).reference == "finite differences"
    assert mc.check(sine_with_rule(1), None, x)
    assert mc.check(broken, None, x).mistake == "sign"
    assert mc.check(broken, jax.grad(broken), x).mistake == "sign"
    assert mc.check(broken, np.cos, x)
    cube = jax.custom_jvp(lambda x: jnp.sum(x**3))
    cube.defjvps(lambda t, _, x: x**2 @ t)
    assert mc.check(jax.jit(cube), None, x).factor == pytest.approx(1 / 3)


def test_stop_gradient_is_not_taken_as_the_truth():
    def f(x):
        return x @ jax.lax.stop_gradient(x)

    assert mc.check(f, jax.grad(f), x).factor == pytest.approx(0.5)


def test_rounding_to_half_precision_is_not_a_mistake():
    def f(x):
        return jnp.sum(x.astype(jnp.bfloat16).astype(x.dtype) ** 2)

    assert mc.check(f, lambda x: 2 * x, x).verdict != "wrong"
    assert mc.check(f, lambda x: -2 * x, x).mistake == "sign"


@pytest.mark.slow
def test_code_that_runs_only_in_single_precision():
    def f(x):
        return jax.lax.scan(lambda total, t: (total + t * t, None), jnp.float32(0), x)[0]

    assert "own precision" in mc.check(f, lambda x: 2 * x, jnp.asarray(x)).notes[0]
    assert mc.check(f, lambda x: 2 * x, jnp.asarray(x))
    assert mc.check(f, lambda x: 2.01 * x, jnp.asarray(x)).mistake == "factor"


def with_backward(f, backward, primal=None):
    wrapped = jax.custom_vjp(f)
    wrapped.defvjp(lambda *args: ((primal or f)(*args), args), lambda args, g: backward(*args, g))
    return wrapped


def total(x):
    return jnp.sum(jnp.sin(x))


@pytest.mark.parametrize("f", [jnp.sin, total])
@pytest.mark.parametrize(
    ("used", "words"),
    [
        (jnp.ones_like, "ignores its cotangent"),
        (jnp.abs, "not linear"),
        (lambda g: jnp.clip(g, -1, 1), "not linear"),
    ],
)
def test_a_backward_pass_must_be_linear(f, used, words):
    report = mc.check(with_backward(f, lambda x, g: (used(g) * jnp.cos(x),)), None, x)
    assert report.mistake == "nonlinear"
    assert words in report.message


def test_a_rule_must_return_the_value_of_f():
    broken = with_backward(jnp.sin, lambda x, g: (g * jnp.cos(x),), primal=jnp.cos)
    assert mc.check(broken, None, x).mistake == "value"


@pytest.mark.parametrize(
    ("rule", "mistake"),
    [
        (lambda x, t: (jnp.sin(x), t * jnp.cos(x)), None),
        (lambda x, t: (jnp.cos(x), t * jnp.cos(x)), "value"),
        (lambda x, t: (jnp.sin(x), t**2 * jnp.cos(x)), "nonlinear"),
    ],
)
def test_forward_rules(rule, mistake):
    sine = jax.custom_jvp(jnp.sin)
    sine.defjvp(lambda primals, tangents: rule(*primals, *tangents))
    report = mc.check(sine, None, x)
    assert (bool(report), report.mistake) == (mistake is None, mistake)
    assert mc.check(sine, np.cos, x)  # The rule is not the reference either.


def test_every_argument_is_checked():
    product = with_backward(lambda X, W: X @ W, lambda X, W, g: (g @ W.T, 2 * X.T @ g))
    report = mc.check(product, None, X, W)
    assert (report.mistake, report.leaf) == ("factor", "W")
    report = mc.check(product, None, X, W, wrt=0)
    assert report
    assert "derivatives by W were not checked" in str(report)


def test_labels_and_static_numbers_are_left_out_and_named():
    loss = jax.custom_vjp(lambda scale, x, y: scale * jnp.sum(x * y), nondiff_argnums=(0,))
    loss.defvjp(lambda s, x, y: (s * jnp.sum(x * y), y), lambda s, y, g: (s * g * y, None))
    report = mc.check(loss, None, 2.0, x, np.array([0.0, 1, 1, 0]))
    assert report
    assert "derivatives by scale, y were not checked" in str(report)


def test_a_backward_pass_in_numpy():
    assert mc.check(with_backward(jnp.sin, lambda x, g: (g * np.cos(np.asarray(x)),)), None, x)


@pytest.mark.parametrize("called_before", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_jitted_closure_keeps_working_and_keeps_its_cache(called_before):
    data, traces = np.random.default_rng(0).normal(size=(6, 4)), []

    @jax.jit
    def f(x):
        traces.append((x.dtype, x.shape))
        return jnp.sum(jnp.tanh(jnp.dot(data, x)))

    def gradient(x):
        return jnp.dot(jnp.cosh(jnp.dot(data, x)) ** -2, data)

    if called_before:
        f(x)
    assert mc.check(f, gradient, x).reference == "autodiff (jacrev)"
    assert mc.check(f, gradient, x)
    assert mc.check(f, lambda x: 1.0001 * gradient(x), x).mistake == "factor"
    assert not jax.enable_x64.value
    assert f(x) == pytest.approx(np.tanh(data @ x).sum(), rel=1e-5)
    assert gradient(x).dtype == np.float32
    assert traces.count((np.float32, x.shape)) == 1  # A wrong report also tries other sizes.


def test_closed_over_data_keep_double_precision():
    def f(x):
        return jnp.sum(jnp.tanh(jnp.dot(A, x)))

    assert not mc.check(f, lambda x: (1 + 2e-7) * A.T @ np.cosh(A @ x) ** -2, x)
    assert f(x).dtype == np.float32
