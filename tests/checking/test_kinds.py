"""Each kind of derivative, for real and for complex variables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import matcalc as mc
from tests.checking.examples import A, S, W, X, b, quadratic, v, x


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
    start = np.random.default_rng(0).normal(size=30)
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


def layer(X, W, b):
    return np.tanh(X @ W + b)


def layer_backward(X, W, b, upstream):
    inner = upstream * (1 - layer(X, W, b) ** 2)
    return inner @ W.T, X.T @ inner, inner.sum(axis=0)


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_backward_pass(xp):
    def forward(X, W, b):
        return xp.tanh(X @ W + b)

    def averaging(X, W, b, upstream):
        *others, by_b = layer_backward(X, W, b, upstream)
        return *others, by_b / len(X)

    assert mc.check(forward, layer_backward, X, W, b, kind="vjp")
    report = mc.check(forward, averaging, X, W, b, wrt=(0, 1, 2), kind="vjp")
    assert (report.mistake, report.leaf) == ("factor", "b")
    np.testing.assert_allclose(report.expected, layer_backward(*report.point)[2])


def test_a_backward_pass_that_takes_only_its_cotangent():
    class Square:
        def forward(self, x):
            self.x = x
            return x**2

        def backward(self, upstream):
            return 2 * self.x * upstream

    square = Square()
    assert mc.check(square.forward, square.backward, x, kind="vjp")
    assert mc.check(square.forward, lambda g: -square.backward(g), x, kind="vjp").mistake == "sign"


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_forward_rule(xp):
    def rule(A, E):
        return -np.linalg.solve(A, E) @ np.linalg.inv(A)

    def as_if_they_commuted(A, E):
        return -np.linalg.solve(A @ A, E)

    assert mc.check(xp.linalg.inv, rule, S + A, kind="jvp")
    assert mc.check(xp.linalg.inv, as_if_they_commuted, S + A, kind="jvp").verdict == "wrong"


def test_a_forward_rule_with_a_tangent_for_each_argument():
    assert mc.check(lambda X, W: X @ W, lambda X, W, dX, dW: dX @ W + X @ dW, X, W, kind="jvp")
    assert not mc.check(lambda X, W: X @ W, lambda X, W, dX, dW: dX @ W, X, W, kind="jvp")


def test_an_entrywise_derivative():
    assert mc.check(special.gammaln, special.digamma, np.abs(X))
    report = mc.check(np.tanh, lambda x: 1 - np.tanh(x), X)
    assert report.verdict == "wrong"
    np.testing.assert_allclose(report.claimed, 1 - np.tanh(X))
    np.testing.assert_allclose(report.expected, np.cosh(X) ** -2)


def test_the_diagonal_of_a_jacobian_is_no_entrywise_derivative():
    report = mc.check(special.softmax, lambda x: special.softmax(x) * (1 - special.softmax(x)), x)
    assert report.verdict == "wrong"
    assert 'kind="jacobian"' in report.message


@pytest.mark.parametrize(
    ("kind", "f", "product"),
    [
        ("vjp", np.sin, np.cos),
        ("jvp", np.sin, np.cos),
        ("hvp", lambda x: np.sum(np.sin(x)), lambda x: -np.sin(x)),
    ],
)
def test_one_wrong_entry_of_a_large_product(kind, f, product):
    start = np.random.default_rng(2).normal(size=10_000)
    off = np.where(np.arange(10_000) == 777, 1.01, 1)
    assert mc.check(f, lambda x, v: product(x) * v, start, kind=kind)
    report = mc.check(f, lambda x, v: off * product(x) * v, start, kind=kind)
    assert np.flatnonzero(report.mask).tolist() == [777]


C, z = A + 1j * S, x + 1j * v


@pytest.mark.parametrize(
    ("change", "mistake", "words"),
    [
        (lambda g: g, None, "is the gradient"),
        (np.conj, "conjugate", "as JAX defines it"),
        (lambda g: g / 2, "factor", "Wirtinger derivative ∂f/∂z̄"),
        (lambda g: g.conj() / 2, "conjugate", "Wirtinger derivative ∂f/∂z."),
        (np.real, "other", "differs"),
    ],
)
def test_the_conventions_for_a_complex_gradient(change, mistake, words):
    def gradient(z):
        return 2 * C.conj().T @ C @ z

    report = mc.check(lambda z: np.linalg.norm(C @ z) ** 2, lambda z: change(gradient(z)), z)
    assert report.mistake == mistake
    assert words in report.message
    if mistake:
        np.testing.assert_allclose(report.expected, gradient(*report.point), rtol=1e-7)


def test_jax_gives_the_conjugate_gradient():
    def f(z):
        return jnp.sum(jnp.abs(z) ** 3)

    assert mc.check(f, jax.grad(f), z).mistake == "conjugate"
    assert mc.check(f, None, z)


def test_complex_functions():
    assert mc.check(np.exp, np.exp, z)
    assert mc.check(lambda t: np.exp(1j * t), lambda t: 1j * np.exp(1j * t), 0.0)
    assert mc.check(lambda z: C @ z, lambda z: C, z)
    assert not mc.check(np.conj, np.ones_like, z)  # It is right along the real axis alone.
    assert mc.check(lambda z: C @ z, lambda z, g: C.conj().T @ g, z, kind="vjp")
    assert mc.check(lambda z: C @ z, lambda z, g: C.T @ g, z, kind="vjp").mistake == "conjugate"


def test_a_hermitian_matrix_stays_hermitian():
    H = C + C.conj().T
    assert mc.check(lambda z, H: np.vdot(z, H @ z).real, lambda z, H: 2 * H @ z, z, H, symmetric=1)
    report = mc.check(lambda z, H: np.vdot(z, H @ z).real, lambda z, H: 2 * H @ z, z, H)
    assert "right if H is Hermitian" in report.message


@pytest.mark.parametrize("wrt", [None, 0])
def test_a_backward_pass_may_return_none_for_an_argument(wrt):
    assert mc.check(np.multiply, lambda x, k, g: (k * g, None), x, 2.0, kind="vjp", wrt=wrt)
    report = mc.check(np.sin, lambda x, g: (-g * np.cos(x),), x, kind="vjp", wrt=wrt)
    assert report.mistake == "sign"


def test_a_jacobian_may_be_a_tuple_of_rows():
    assert mc.check(lambda x, y: x * y, lambda x, y: tuple(np.diag(y)), x[:2], v[:2])
