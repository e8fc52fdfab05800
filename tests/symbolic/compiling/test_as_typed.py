"""Wherever the typed formula and its autodiff are finite and accurate, so are kernel and code.

MATCALC_EXAMPLES=1000 makes the run a long one.
"""

import itertools
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from tests.symbolic.random_formulas import SIZES, Builder, draw_values
from tests.symbolic.references import run_exported

EXAMPLES = int(os.environ.get("MATCALC_EXAMPLES", 48))
ACCURATE = 1e-5  # The error in float32 within which autodiff counts as accurate.
TOLERANCES = {np.float32: 1e-3, np.float64: 1e-9}


def hard_values(seed):
    """Values with zeros, ties and singular matrices, far from zero, and at extreme scales."""
    values, rng = draw_values(seed), np.random.default_rng(seed)
    extreme = 1e15
    changes = [
        lambda x: x * (rng.random(x.shape) < 0.5),
        lambda x: np.round(x),
        lambda x: np.outer(x[:, 0], x[0]) if x.ndim == 2 else x,
        lambda x: x + 1000,
        lambda x: x * 60,
        lambda x: x * extreme,
        lambda x: x / extreme,
    ]
    for change in changes:
        changed = {name: change(value) for name, value in values.items()}
        changed |= {"S": (changed["S"] + changed["S"].T) / 2, "P": values["P"]}
        yield {name: np.float32(value) for name, value in changed.items()}


def error(got, truth):
    """The largest error, relative to the largest entry."""
    with np.errstate(all="ignore"):
        return np.abs(got - truth).max() / max(np.abs(truth).max(), np.finfo(got.dtype).tiny)


def accurate_results(autodiff, values):
    """Each result of autodiff in float64, or None where rounding or range spoils it in float32."""
    with jax.enable_x64(True):
        truths = autodiff({name: np.float64(value) for name, value in values.items()})
    nudges = [np.float32(1 + k * 2.0**-23) for k in (0, -3, 2, 5)]
    singles = [
        autodiff({name: value * nudge for name, value in values.items()}) for nudge in nudges
    ]
    for truth, *results in zip(map(np.array, truths), *singles, strict=True):
        is_accurate = all(error(np.array(result), truth) < ACCURATE for result in results)
        yield truth if is_accurate and np.abs(truth).max() > 1e-30 else None


@pytest.mark.parametrize(
    "seed", [pytest.param(k, marks=[pytest.mark.slow] * (k >= 4)) for k in range(EXAMPLES)]
)
def test_random_formulas_at_hard_values(seed):
    choices = random.Random(seed)
    formula = mc.size("n")
    while not formula.declared:
        formula, function = Builder(choices).of((), choices.choice([2, 3]))
    wrt = choices.choice(list(formula.symbols))
    ours = [formula, mc.grad(formula, wrt), mc.hessian(formula, wrt)]

    @jax.jit
    def autodiff(values):
        def along(x):
            return function({**values, wrt: (x + x.T) / 2 if wrt in "SP" else x})

        return [f(values[wrt]) for f in (along, jax.grad(along), jax.hessian(along))]

    compared = 0
    for values in [*hard_values(seed), jax.tree.map(np.float32, draw_values(seed))]:
        truths = zip(ours, accurate_results(autodiff, values), strict=True)
        for (result, truth), dtype in itertools.product(truths, TOLERANCES):
            given = {name: np.asarray(values[name], dtype) for name in formula.symbols}
            given |= {name: SIZES[name] for name in formula.sizes}
            if truth is not None:
                compared += 1
                with np.errstate(all="ignore"):
                    code = run_exported(result, "numpy", given)
                for got in (result(**given), code):
                    assert error(got, truth) < TOLERANCES[dtype], (str(formula), wrt, given)
    if not compared:
        pytest.skip("autodiff is accurate at none of the values")


def softmax_of_two(a, b):
    return jnp.sum(jnp.exp(b) / (jnp.exp(a) + jnp.exp(b)))


def det_of_three(A):
    """A polynomial, since JAX's own rule for det fails at low rank."""
    return A[0] @ jnp.cross(A[1], A[2])


SINGULAR = np.arange(1.0, 10.0).reshape(3, 3) / 10
# The text, the same function in JAX, and values with the variable first.
CASES = [
    (
        "-sum(y.*log(p + eps) + (1 - y).*log(1 - p + eps))",
        lambda p, y, eps: -jnp.sum(y * jnp.log(p + eps) + (1 - y) * jnp.log(1 - p + eps)),
        {"p": [1.0, 0.0, 1.0], "y": [1.0, 0.0, 0.0], "eps": 1e-17},
    ),
    ("sum(log(1 - p + 1e-17))", lambda p: jnp.sum(jnp.log(1 - p + 1e-17)), {"p": [1.0, 0.5]}),
    ("(t/1000)^13 + (t/2000)^2", lambda t: (t / 1000) ** 13 + (t / 2000) ** 2, {"t": 1000.0}),
    ("(t/2)^140", lambda t: (t / 2) ** 140, {"t": 2.0}),
    (
        "sum(log(a*exp(-t)*m))^2",
        lambda t, a, m: jnp.sum(jnp.log(a * jnp.exp(-t) * m)) ** 2,
        {"t": 60.0, "a": [6e23], "m": 1e20},
    ),
    (
        "sum(exp(max(x + a, b)))",
        lambda x, a, b: jnp.sum(jnp.exp(jnp.maximum(x + a, b))),
        {"x": [0.0, 1.0], "a": [-np.inf, 0.0], "b": [-np.inf, 0.0]},
    ),
    ("sum(x/2 + y/2)", lambda x, y: jnp.sum(x / 2 + y / 2), {"x": [3e38], "y": [3e38]}),
    ("sum(x/t/t)", lambda x, t: jnp.sum(x / t / t), {"x": [3e25, 1e25], "t": 1e25}),
    ("sum((x/tau).^8)", lambda x, tau: jnp.sum((x / tau) ** 8), {"x": [5e12, 6e12], "tau": 7e12}),
    (
        "(x/tau)'*(x/tau)",
        lambda x, tau: (x / tau) @ (x / tau),
        {"x": [3e25, 1e25], "tau": 1e25},
    ),
    ("sum(min(x, 1e20).^2)", lambda x: jnp.sum(jnp.minimum(x, 1e20) ** 2), {"x": [1.0, 2.0]}),
    (
        "sum(max(x, 0) + min(x, 0) + max(x, x).^2)",
        lambda x: jnp.sum(x + x**2),
        {"x": [0.0, 2.0]},
    ),
    ("sum(exp(b)./(exp(a) + exp(b)))", softmax_of_two, {"a": [-800.0, 0.5], "b": [0.0, 0.0]}),
    ("det(A)", det_of_three, {"A": SINGULAR}),
    ("det(A)", det_of_three, {"A": np.ones((3, 3))}),
    (
        "det(A)^2 + det(A)",
        lambda A: det_of_three(A) ** 2 + det_of_three(A),
        {"A": np.diag([2.0, 0.0, 0.0])},
    ),
    ("sum(x.^rho)", lambda rho, x: jnp.sum(x**rho), {"rho": 2.5, "x": [0.0, 2.0]}),
    ("sum(t.^p)", lambda t, p: 1 + t + t**2, {"t": 0.0, "p": [0.0, 1.0, 2.0]}),
    ("sum(sqrt(relu(x)))", lambda x: jnp.sum(jnp.sqrt(jax.nn.relu(x))), {"x": [-1.0, 4.0]}),
    (
        "sum(where(x > 0, sqrt(where(x > 0, x, 1)), x))",
        lambda x: jnp.sum(jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), x)),
        {"x": [-1.0, 0.0, 4.0]},
    ),
    ("sum(log1p(x).^2)", lambda x: jnp.sum(jnp.log1p(x) ** 2), {"x": [1e-18, 3e-18]}),
    ("sum(expm1(x).^2)", lambda x: jnp.sum(jnp.expm1(x) ** 2), {"x": [1e-18, 3e-18]}),
    (
        "sum(abs(x) + log1p(exp(-2*abs(x))) - log(2))",
        lambda x: jnp.sum(jnp.log(jnp.cosh(x))),
        {"x": [0.0, 1.0]},
    ),
    (
        "norm(X*w - mean(X*w))^2",
        lambda w, X: jnp.sum((X @ w - jnp.mean(X @ w)) ** 2),
        {"w": [1.0, -1.0], "X": 1024 + np.random.default_rng(0).integers(-8, 8, (256, 2))},
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("text", "function", "values"), CASES, ids=[case[0] for case in CASES])
def test_forms_that_algebra_would_spoil(text, function, values, dtype):
    values = {name: np.asarray(value, dtype) for name, value in values.items()}
    wrt, formula = next(iter(values)), mc.parse(text)
    with jax.enable_x64(True):
        orders = (function, jax.grad(function), jax.hessian(function))
        truths = [f(*map(jnp.float64, values.values())) for f in orders]
    for result, truth in zip(
        [formula, mc.grad(formula, wrt), mc.hessian(formula, wrt)], truths, strict=True
    ):
        truth = np.array(truth)
        # A zero that comes of cancellation, as a singular determinant does, is only near zero.
        allowed = TOLERANCES[dtype] * (np.abs(truth).max() if "det" not in text else 1)
        with np.errstate(all="ignore"):
            code = run_exported(result, "numpy", values)
        for got in (result(**values), code):
            np.testing.assert_allclose(got, truth, rtol=0, atol=allowed + np.finfo(dtype).tiny)


def test_scaling_survives_at_the_ends_of_float64():
    for scale in (1e300, 1e-300):
        got = mc.grad("sum((x/tau).^8)", "x")(x=[scale, 2 * scale], tau=scale)
        np.testing.assert_allclose(got, [8 / scale, 8 * 2**7 / scale], rtol=1e-14)


def test_a_guard_survives_as_a_constant_in_the_callers_jit():
    gradient = mc.grad("sum(log(1 - p + eps))", "p")
    got = jax.jit(lambda p: gradient(p=p, eps=1e-8))(jnp.ones(1))
    np.testing.assert_allclose(got, [-1e8], rtol=1e-6)


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
@pytest.mark.slow
def test_three_derivatives_of_det_match_its_expansion_at_any_rank(rank):
    rng = np.random.default_rng(rank)
    A, E = rng.normal(size=(5, rank)) @ rng.normal(size=(rank, 5)), rng.normal(size=(5, 5))
    nodes = np.linspace(-1, 1, 6)
    coefficients = np.polyfit(nodes, [np.linalg.det(A + t * E) for t in nodes], 5)
    derivative = mc.parse("det(A + t*E)")
    for order in (1, 2, 3):
        derivative = mc.grad(derivative, "t")
        expected = np.polyval(np.polyder(coefficients, order), 0)
        np.testing.assert_allclose(derivative(A=A, E=E, t=0.0), expected, rtol=1e-9, atol=1e-8)


def test_cofactors_are_right_where_rows_differ_in_scale():
    scales = np.array([1, 1e4, 1e8])
    A = scales[:, None] * np.arange(1, 10).reshape(3, 3)
    cofactors = -3 * np.outer([1, -2, 1] / scales, [1, -2, 1]) * scales.prod()
    np.testing.assert_allclose(mc.grad("det(A)", "A")(A=np.float32(A)), cofactors, rtol=1e-4)


def test_a_derivative_keeps_its_guard_inside_a_larger_formula():
    gradient = mc.grad("sum(log(1 - p + eps))", "p")
    got = (mc.sum(gradient) * 2)(p=np.float32([1.0]), eps=1e-8)
    np.testing.assert_allclose(got, -2e8, rtol=1e-6)


def test_jit_tells_a_derivative_from_the_text_that_it_prints():
    gradient = mc.grad("sum((x/tau).^8)", "x")
    values = {"x": jnp.array([1e-6]), "tau": 1e-6}
    jax.jit(mc.parse(str(gradient)))(**values)
    np.testing.assert_allclose(jax.jit(gradient)(**values), [8e6], rtol=1e-5)


def test_a_second_derivative_leaves_the_kinks_of_its_neighbours_alone():
    total = mc.grad("sum(abs(x))", "x") + mc.hvp("x'*x", "x")
    assert total(x=[0.0], v=[0.0]) == 0


def test_a_call_may_omit_a_symbol_that_cancels():
    hessian = mc.hessian("-y'*log(sigmoid(z)) - (1 - y)'*log(1 - sigmoid(z))", "z")
    np.testing.assert_allclose(hessian(z=np.zeros(2)), np.eye(2) / 4)
