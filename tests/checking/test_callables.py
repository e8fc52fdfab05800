"""What `check` accepts as functions and arguments, and that it leaves no trace."""

import math
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special

import matcalc as mc
from matcalc.errors import InputError

RNG = np.random.default_rng(1)
x, v, A = RNG.normal(size=4), RNG.normal(size=4), RNG.normal(size=(4, 4))
S = A @ A.T + np.eye(4)
PARAMS = {"W": RNG.normal(size=(3, 4)), "b": RNG.normal(size=3), "out": [RNG.normal(size=3)]}


def quadratic(x, A):
    return x @ A @ x


def backward(params, x):
    h = np.tanh(params["W"] @ x + params["b"])
    delta = params["out"][0] * (1 - h**2)
    return {"W": np.outer(delta, x), "b": delta, "out": [h]}


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_pytree_report_names_the_leaf(xp):
    def network(params, x):
        return params["out"][0] @ xp.tanh(params["W"] @ x + params["b"])

    def broken(**change):
        return lambda p, x: {k: change.get(k, lambda g: g)(g) for k, g in backward(p, x).items()}

    assert mc.check(network, backward, PARAMS, x)
    report = mc.check(network, broken(b=lambda g: 2 * g), PARAMS, x)
    assert (report.leaf, report.mask.tolist()) == ("params['b']", [True] * 3)
    assert "2 times" in report.message
    report = mc.check(network, broken(W=np.transpose), PARAMS, x)
    assert (report.mistake, report.leaf) == ("shape", "params['W']")
    assert "missing" in mc.check(network, broken(b=lambda g: None), PARAMS, x).message


def test_each_faulty_leaf_gets_its_own_diagnosis():
    def claim(p):
        return {"W": 2 * p["W"] * (np.arange(10) > 0)[:, None], "b": 2 * p["b"] / 10}

    params = {"W": np.ones((10, 3)), "b": np.ones(3)}
    message = mc.check(lambda p: np.sum(p["W"] ** 2) + p["b"] @ p["b"], claim, params).message
    assert "for p['W'] are wrong: row 0. The claim is zero there." in message
    assert "Every entry for p['b'] is wrong. The claim is 1/n = 0.1 times" in message


def test_several_variables():
    def both(x, A):
        return (A + A.T) @ x, np.outer(x, x)

    assert mc.check(quadratic, both, x, A, wrt=("x", "A"))
    assert mc.check(quadratic, lambda x, A: (both(x, A)[0], A), x, A, wrt=(0, 1)).leaf == "A"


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


def test_jacobians():
    def softmax_jacobian(x):
        return np.diag(special.softmax(x)) - np.outer(special.softmax(x), special.softmax(x))

    assert mc.check(special.softmax, softmax_jacobian, x, kind="jacobian")
    for xp in (np, jnp):
        report = mc.check(
            lambda x, A, xp=xp: xp.tanh(A @ x),
            lambda x, A: A.T / np.cosh(A @ x) ** 2,
            *(x, A),
            kind="jacobian",
        )
        assert report.mistake == "transpose"


def test_hessians():
    start = RNG.normal(size=30)
    assert mc.check(optimize.rosen, optimize.rosen_hess, start, kind="hessian")
    spot = np.diag(np.arange(30) == 7)
    report = mc.check(
        optimize.rosen, lambda x: optimize.rosen_hess(x) + spot, start, kind="hessian"
    )
    np.testing.assert_array_equal(report.mask, spot)
    assert mc.check(quadratic, lambda x, A: 2 * A, x, A, kind="hessian").mistake == "symmetry"


def test_hessian_vector_products():
    assert mc.check(optimize.rosen, optimize.rosen_hess_prod, x, kind="hvp")
    assert mc.check(optimize.rosen, optimize.rosen_hess_prod, x, v, kind="hvp")
    assert mc.check(quadratic, lambda x, A, v: (A + A.T) @ v, x, A, kind="hvp")

    def in_scipy_order(x, p, A):
        return (A + A.T) @ p / 2

    report = mc.check(quadratic, in_scipy_order, x, A, kind="hvp")
    assert report.mistake == "factor"
    np.testing.assert_allclose(2 * in_scipy_order(*report.point), report.expected)


def test_a_condition_is_stated_and_can_be_declared():
    def claim(x, A):
        return 2 * A @ x

    report = mc.check(quadratic, claim, x, S)
    assert "right only if A is symmetric. If so, pass symmetric='A'" in report.message
    assert mc.check(quadratic, claim, x, S, symmetric="A").symmetric == ("A",)
    assert mc.check(quadratic, claim, x, S, symmetric="A")
    pinned = mc.check(quadratic, claim, x, S, pin=1)
    assert (pinned.verdict, pinned.pinned) == ("right", ("A",))


def test_a_factorised_argument_stays_symmetric():
    report = mc.check(
        lambda x, S: x @ linalg.cho_solve(linalg.cho_factor(S), x),
        lambda x, S: 2 * np.linalg.solve(S, x),
        *(x, S),
    )
    assert (report.verdict, report.symmetric) == ("right", ("S",))


@pytest.mark.parametrize(
    ("scale", "words"), [(7, "A 1/n is missing"), (7 / 6, "n/(n - 1)"), (0.5, "factor of 2")]
)
def test_a_factor_comes_with_its_origin(scale, words):
    report = mc.check(lambda x: np.mean(np.sin(x)), lambda x: scale * np.cos(x) / 7, np.arange(7))
    assert report.factor == pytest.approx(scale)
    assert words in report.message


def test_a_missing_term_is_named_where_the_terms_cannot_be_read():
    def f(w, lam):
        return math.fsum(np.sin(w)) + lam * math.fsum(w**2)

    report = mc.check(f, lambda w, lam: np.cos(w), x, 0.3)
    assert report.mistake == "missing-term"
    assert "the term in lam, whose gradient is 0.6*w" in report.message


def test_plain_python_and_in_place_code():
    def in_place(x):
        x -= 1
        x **= 2
        return x.sum()

    mine = x.copy()
    assert mc.check(in_place, lambda x: 2 * (x - 1), mine)
    np.testing.assert_array_equal(mine, x)
    assert mc.check(lambda x: sum(map(math.sin, x)), np.cos, [1, 2, 3])
    assert mc.check(math.log, lambda t: 1 / t, 2)


def test_a_backward_pass_may_read_what_the_forward_pass_stored():
    cache = {}

    def forward(w, X):
        cache["h"] = np.tanh(X @ w)
        return cache["h"].sum()

    assert mc.check(forward, lambda w, X: X.T @ (1 - cache["h"] ** 2), x, A)
    assert mc.check(forward, lambda w, X: X.T @ (cache["h"] ** 2 - 1), x, A).mistake == "sign"


def test_a_data_frame_keeps_its_type_and_its_values():
    frame = pd.DataFrame({"a": x, "b": v})

    def f(w, data):
        data["b"] *= 2
        return np.sum(data["b"].to_numpy() * w**2)

    report = mc.check(f, lambda w, data: 4 * data["b"] * w, x, frame)
    assert (report.verdict, report.pinned) == ("right", ("data",))
    np.testing.assert_array_equal(frame["b"], v)


def test_rounding_to_half_precision_is_not_a_mistake():
    def f(x):
        return jnp.sum(x.astype(jnp.bfloat16).astype(x.dtype) ** 2)

    assert mc.check(f, lambda x: 2 * x, x).verdict != "wrong"
    assert mc.check(f, lambda x: -2 * x, x).mistake == "sign"


def test_iterations_that_never_end_outside_their_domain():
    def unfinished(z, a):
        return abs(z * z - a) > 1e-13 * a

    def on_host(a):
        z = 1.0
        while unfinished(z, a):
            z = (z + a / z) / 2
        return z

    def compiled(a):
        return jax.lax.while_loop(lambda z: unfinished(z, a), lambda z: (z + a / z) / 2, 1.0)

    tracer = sys.gettrace()
    for root in (on_host, compiled):
        assert mc.check(root, lambda a: 0.5 / np.sqrt(a), 1.0)
    assert sys.gettrace() is tracer


def test_code_that_runs_only_in_single_precision():
    def f(x):
        return jax.lax.scan(lambda total, t: (total + t * t, None), jnp.float32(0), x)[0]

    assert "own precision" in mc.check(f, lambda x: 2 * x, jnp.asarray(x)).notes[0]
    assert mc.check(f, lambda x: 2 * x, jnp.asarray(x))
    assert mc.check(f, lambda x: 2.01 * x, jnp.asarray(x)).mistake == "factor"


@pytest.mark.parametrize("called_before", [False, True])
def test_a_jitted_closure_still_works_afterwards(called_before):
    data = RNG.normal(size=(6, 4))
    f = jax.jit(lambda x: jnp.sum(jnp.tanh(data @ x)))
    if called_before:
        f(x)
    assert mc.check(f, lambda x: data.T @ np.cosh(data @ x) ** -2, x)
    assert not mc.check(f, lambda x: (1 + 2e-7) * data.T @ np.cosh(data @ x) ** -2, x)
    assert not jax.enable_x64.value
    assert f(x).dtype == np.float32
    assert f(x) == pytest.approx(np.tanh(data @ x).sum(), rel=1e-5)


def test_an_exception_at_the_example_reaches_the_caller():
    error = ZeroDivisionError("mine")

    def fail(x):
        raise error

    for pair in ((fail, np.cos), (np.sum, fail)):
        with pytest.raises(ZeroDivisionError) as caught:
            mc.check(*pair, x)
        assert caught.value is error


@pytest.mark.parametrize(
    ("args", "options", "words"),
    [
        ((np.sum, np.ones(4), x), {}, "must be a function"),
        ((np.sum, np.ones_like), {}, "needs example arguments"),
        ((np.sum, np.ones_like, x), {"wrt": 3}, "wrt=3"),
        ((np.sum, np.ones_like, x), {"rtol": 1}, "no option 'rtol'"),
        ((np.sum, np.ones_like, x), {"kind": "grad"}, "'gradient'"),
        ((np.sum, np.ones_like, x), {"seed": -1}, "seed"),
        ((np.sum, np.ones_like, x + 1j), {}, "complex"),
        ((np.sum, np.ones_like, np.ones(0)), {}, "empty"),
        ((np.sum, lambda x: None, x), {}, "returned None"),
        ((np.sin, np.cos, x), {}, 'kind="jacobian"'),
        ((math.fsum, None, x), {}, "cannot trace"),
        ((quadratic, quadratic, x, A), {"symmetric": "A"}, "not a symmetric"),
    ],
)
def test_bad_input(args, options, words):
    with pytest.raises(InputError, match=words):
        mc.check(*args, **options)
