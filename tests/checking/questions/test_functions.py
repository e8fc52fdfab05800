"""The forms in which a claim and an example may come."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import matcalc as mc
from tests.checking.examples import A, W, X, b, counted, quadratic, v, x


def test_several_variables():
    def both(x, A):
        return (A + A.T) @ x, np.outer(x, x)

    assert mc.check(quadratic, both, x, A, wrt=("x", "A"))
    assert mc.check(quadratic, lambda x, A: (both(x, A)[0], A), x, A, wrt=(0, 1)).leaf == "A"


@pytest.mark.parametrize("wrt", [np.int64(1), (np.int64(1),)])
def test_a_position_may_be_a_numpy_integer(wrt):
    assert mc.check(lambda x, v: x @ v, lambda x, v: (v, x), x, v, wrt=wrt)
    assert mc.check(lambda x, v: x @ v, lambda x, v: (v, -x), x, v, wrt=wrt).mistake == "sign"


def loss(W, b, X):
    return np.sum(np.tanh(X @ W + b))


def gradients(W, b, X):
    slope = np.cosh(X @ W + b) ** -2
    return X.T @ slope, slope.sum(axis=0)


@pytest.mark.parametrize("keys", [("W", "b"), ("dW", "db"), None])
def test_the_claim_shows_which_arguments_are_variables(keys):
    def claim(scale):
        def both(W, b, X):
            found = (gradients(W, b, X)[0], scale * gradients(W, b, X)[1])
            return dict(zip(keys, found, strict=True)) if keys else found

        return both

    assert mc.check(loss, claim(1), W, b, X)
    report = mc.check(loss, claim(-1), W, b, X)
    assert (report.mistake, report.leaf) == ("sign", "b")
    if keys:
        assert mc.check(loss, claim(-1), W, b, X, wrt="W")
        assert (
            mc.check(loss, claim(1), W, b, X, wrt=("b", "X")).message
            == "The claim for X is missing."
        )


def test_keyword_arguments():
    def f(w, data, *, lam):
        return np.sum(np.sin(data @ w)) + lam * w @ w

    def without_penalty(w, data):
        return data.T @ np.cos(data @ w)

    assert mc.check(
        f, lambda w, data, lam: without_penalty(w, data) + 2 * lam * w, x, data=A, lam=2
    )
    report = mc.check(f, without_penalty, x, data=A, lam=0.0)
    assert report.mistake == "missing-term"
    np.testing.assert_allclose(without_penalty(*report.point, **report.keywords), report.claimed)
    assert mc.check(f, lambda w, data, lam: w @ w, x, data=A, lam=0.5, wrt="lam")


@dataclass(frozen=True)
class Layer:
    W: np.ndarray
    b: np.ndarray
    name: str = "hidden"
    depth: int = 1


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_dataclass_as_the_variable(xp):
    types = set()

    def f(layer, X):
        types.add(type(layer))
        return xp.sum(xp.tanh(X @ layer.W + layer.b)) * len(range(layer.depth))

    def claim(layer, X):
        by_W, by_b = gradients(layer.W, layer.b, X)
        return {"W": by_W, "b": -by_b}

    report = mc.check(f, lambda p, X: Layer(*gradients(p.W, p.b, X)), Layer(W, b), X)
    assert (report.verdict, report.pinned) == ("right", ("layer.name", "layer.depth"))
    assert mc.check(f, claim, Layer(W, b), X).leaf == "layer.b"
    assert types == {Layer}


def test_a_function_that_returns_its_value_and_gradient():
    both = counted(lambda x: (x @ x, 2 * x))
    assert mc.check(both, True, x).calls == len(both.seen)
    assert mc.check(lambda x: (x @ x, x), True, x).mistake == "factor"


def test_a_claim_that_returns_the_value_too():
    assert mc.check(lambda x: x @ x, lambda x: (x @ x, 2 * x), x)
    assert mc.check(lambda x: x @ x, lambda x: (x @ x / 2, 2 * x), x).mistake == "value"


def test_a_hessian_as_a_linear_operator_is_never_formed():
    start = np.linspace(-1, 2, 20_000)

    def hessian(scale):
        shape = (len(start),) * 2
        return lambda x: LinearOperator(
            shape, lambda v: scale * optimize.rosen_hess_prod(x, v), dtype=float
        )

    assert mc.check(optimize.rosen, hessian(1), start)
    assert mc.check(optimize.rosen, hessian(2), start, kind="hessian").mistake == "factor"


def test_both_products_of_an_operator_are_checked():
    def jacobian(**products):
        return lambda w: LinearOperator(X.shape, lambda v: np.cos(X @ w) * (X @ v), **products)

    def f(w):
        return np.sin(X @ w)

    assert mc.check(f, lambda w: aslinearoperator(np.cos(X @ w)[:, None] * X), x[:3])
    assert not mc.check(f, jacobian(rmatvec=lambda u: X.T @ u), x[:3])
    assert "vector-Jacobian product was skipped" in str(mc.check(f, jacobian(), x[:3]))
    assert mc.check(f, lambda w: aslinearoperator(X.T), x[:3]).mistake == "shape"


def test_an_operator_itself_is_a_claim_about_the_example_alone():
    hessian = aslinearoperator(optimize.rosen_hess(x))
    report = mc.check(optimize.rosen, hessian, x)
    assert (report.verdict, report.pinned) == ("right", ("x",))
    assert not mc.check(optimize.rosen, hessian, v)


def test_a_field_outside_the_constructor_keeps_its_value():
    built = []

    @dataclass
    class Scaled:
        w: np.ndarray
        s: float = field(init=False, default=1.0)

        def __post_init__(self):
            built.append(self)

    def f(p):
        return p.s * p.w @ p.w

    p = Scaled(np.array([1.0, 2.0, 3.0]))
    p.s = 2
    assert mc.check(f, lambda p: {"w": 2 * p.w}, p).factor == pytest.approx(0.5)
    report = mc.check(f, lambda p: {"w": 4 * p.w}, p)
    assert (report.verdict, report.pinned, len(built)) == ("right", ("p.s",), 1)


def test_a_derived_field_follows_the_variable():
    @dataclass
    class Squared:
        w: np.ndarray
        squares: np.ndarray = field(init=False)
        s: float = field(init=False, default=1.0)

        def __post_init__(self):
            self.squares = self.w**2

    p = Squared(np.array([1.0, 2.0, 3.0]))
    p.s = 2.0
    assert mc.check(lambda p: p.s * p.squares.sum(), lambda p: {"w": 4 * p.w}, p)


def test_a_series_as_the_variable_keeps_its_labels():
    p = pytest.importorskip("pandas").Series({"a": 1.5, "b": 2.5})
    assert mc.check(lambda p: p["a"] * p["b"], lambda p: [p["b"], p["a"]], p)
    assert mc.check(lambda p: (p**2).sum(), lambda p: -2 * p, p).mistake == "sign"


@pytest.mark.parametrize("pack", [lambda da: (da, None), lambda da: {"da": da, "db": None}])
def test_a_gradient_of_none_is_named_as_unchecked(pack):
    a = np.array([0.3, -1.2, 2.0])
    report = mc.check(lambda a, b: a * b, lambda a, b, g: pack(b * g), a, a + 1, kind="vjp")
    assert report
    assert "derivatives by b were not checked" in str(report)


def test_numpy_code_keeps_its_precision_though_jax_holds_a_copy_of_its_data():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(20_000, 4)), rng.normal(size=20_000), rng.normal(size=4)
    earlier_trace = jax.make_jaxpr(lambda w: jnp.dot(X, w))(w)
    report = mc.check(
        lambda w: np.sum((X @ w - y) ** 2) + 0.01 * w @ w, lambda w: 2 * X.T @ (X @ w - y), w
    )
    assert earlier_trace.consts and report.verdict == "wrong"
