"""Several lines of assignments, and their gradients by several variables from one kernel."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from tests.symbolic.meanings import assert_means, differences
from tests.symbolic.references import assert_close, exported

RNG = np.random.default_rng(0)
SHAPES = {"X": (5, 3), "W1": (3, 4), "b1": (4,), "W2": (4, 2), "Y": (5, 2)}
VALUES = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()}
WEIGHTS = ["W1", "b1", "W2"]
NETWORK = """
H = np.maximum(0, X @ W1 + b1)
Z = H @ W2
P = np.exp(Z) / np.exp(Z).sum(axis=1, keepdims=True)
loss = -np.sum(Y * np.log(P))
"""
LAYER_NORM = """
C = T - T.mean(axis=-1, keepdims=True)
Z = C / np.sqrt((C**2).mean(axis=-1, keepdims=True) + 1e-5)
loss = np.sum(np.where(Z > 0, Z @ W, 0.1 * Z)**2)
"""


def run(text, library=np, /, **values):
    """The last line's value, from Python itself."""
    namespace = {"np": library, **values}
    exec(text, namespace)
    return namespace["loss"]


def network(**values):
    return run(NETWORK, **values)


@pytest.mark.parametrize("library", ["kernel", "numpy", "jax", "torch"])
def test_one_call_gives_the_value_and_all_gradients(library):
    both = mc.value_and_grad(NETWORK, WEIGHTS)
    convert = pytest.importorskip("torch").tensor if library == "torch" else np.asarray
    function = both if library == "kernel" else exported(both, library)
    with jax.enable_x64(library == "jax"):
        value, gradients = function(**{name: convert(x) for name, x in VALUES.items()})
    assert float(value) == pytest.approx(network(**VALUES), rel=1e-12)
    assert list(gradients) == WEIGHTS
    for name, gradient in gradients.items():
        assert_close(np.asarray(gradient), differences(network, VALUES, name), 1e-7)


def test_the_forward_pass_is_shared():
    def operations(function):
        arrays = {x: jnp.ones([60 * size for size in shape]) for x, shape in SHAPES.items()}
        return jax.jit(function).lower(arrays).compile().cost_analysis()["flops"]

    def autodiff(values):
        loss = jax.value_and_grad(lambda weights: run(NETWORK, jnp, **values | weights))
        return loss({name: values[name] for name in WEIGHTS})

    both = mc.value_and_grad(NETWORK, WEIGHTS)
    assert operations(lambda values: both(**values)) <= 1.05 * operations(autodiff)


def test_batch_axes():
    values = {"T": RNG.normal(size=(2, 4, 3)), "W": RNG.normal(size=(3, 3))}
    declared = {"T": "tensor(b,n,d)", "W": "matrix(d,d)"}
    for wrt in values:
        assert_means(LAYER_NORM, lambda T, W: run(LAYER_NORM, T=T, W=W), wrt, values, **declared)


def test_a_backward_pass_is_the_gradient_of_the_weighted_sum():
    X, W, G = VALUES["X"], VALUES["W1"], RNG.normal(size=(5, 4))
    backward = mc.vjp("np.tanh(X @ W)", ["X", "W"], "G")(X=X, W=W, G=G)
    inner = G / np.cosh(X @ W) ** 2
    assert_close(backward["X"], inner @ W.T)
    assert_close(backward["W"], X.T @ inner)


def test_answers_keep_the_user_s_names():
    text = r"z = W^{(1)} x + b \\ h = \tanh(z) \\ L = \|W^{(2)} h - y\|^2"
    assert str(mc.grad(text, "W2")) == "2*(W2*h - y)*h' where z = W1*x + b, h = tanh(z)"
    assert str(mc.grad("sum(relu(z)) where z = W*x", "x")) == "W'*(z > 0) where z = W*x"


def test_a_derivative_by_a_named_part_a_square_or_an_inverse():
    r, S = RNG.normal(size=3), np.cov(RNG.normal(size=(3, 9)))
    by_part = mc.grad("sum(exp(z)) where z = 2*r", "z")
    assert_close(by_part(r=r), np.exp(2 * r))
    by_variance = mc.grad("-log(σ) - r'*r/(2*σ^2)", "σ²")
    assert by_variance(sigma=2.0, r=r) == pytest.approx(-1 / 8 + r @ r / 32)
    by_precision = mc.grad("logdet(S) + r'*inv(S)*r", "S^-1", S="spd")
    assert_close(by_precision(S=S, r=r), np.outer(r, r) - S)


@pytest.mark.parametrize("z", [1 + 1j, -1 + 2j, 3j])
def test_a_derivative_by_the_square_of_a_complex_number(z):
    by_square = mc.jacobian("z^3", "z^2", z="complex")
    assert by_square(z=z) == pytest.approx(1.5 * z)
    assert mc.parse(str(by_square), z="complex")(z=z) == pytest.approx(1.5 * z)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\nabla_x (x^T A x)", "(A + A')*x"),
        (r"\frac{\partial}{\partial X} \log|X|", "inv(X)'"),
        (r"\frac{\partial^2 (x^T x)}{\partial x \partial x^T}", "2*eye(n)"),
        ("∂(Ax)/∂x", "A"),
        (r"\frac{\partial}{\partial w_j} \sum_i (y_i - x_i^T w)^2", "2*X'*(X*w - y)"),
    ],
)
def test_a_pasted_derivative_is_that_derivative(text, answer):
    assert str(mc.parse(text)) == answer


def test_gradients_pickle():
    gradients = pickle.loads(pickle.dumps(mc.grad("x'*A*y", ["x", "y"])))
    assert str(gradients) == "grad(f, x) = A*y\ngrad(f, y) = A'*x"


def test_bad_input():
    with pytest.raises(InputError, match="each of them once"):
        mc.grad(NETWORK, ["W1", "W_1"])
    with pytest.raises(FormulaError, match="held constant"):
        mc.vjp("x.^2", "x", "x")
    with pytest.raises(FormulaError, match="never used"):
        mc.parse("z = W*x; h = tanh(x); sum(z)")
    with pytest.raises(FormulaError, match="also written out elsewhere"):
        mc.grad("z = W @ x\nnp.sum(z**2) + np.sum(W @ x)", "z")
    with pytest.raises(FormulaError, match="another name's array"):
        mc.parse("z = W @ x\nu = z\nu += b\nnp.sum(z**2)")


def test_a_tuple_is_assigned_at_once():
    text = "u, v = u + v, u - v\nloss = np.sum(u * v)"
    values = {"u": VALUES["b1"], "v": VALUES["W1"][0]}
    assert_means(text, lambda u, v: run(text, u=u, v=v), "v", values)
