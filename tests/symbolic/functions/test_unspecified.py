"""Derivatives of f(A*x + b) and the like, against autodiff with a particular f."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from tests.symbolic.references import assert_close, declarations, exported

RNG = np.random.default_rng(0)
A, x, b = RNG.normal(size=(4, 3)), RNG.normal(size=3), RNG.normal(size=4)


def field(u):
    return jnp.sum(jnp.sin(u) * jnp.cumsum(u, axis=0))


def mapping(u):
    return jnp.tanh(u[1:] * u[:-1])


# The text, the declaration of f, a function for it, and the whole in JAX.
CASES = [
    ("f(A*x + b)", "vector(m) -> scalar", field, lambda x: field(A @ x + b)),
    ("b'*f(A*x)", "scalar -> scalar", jnp.sin, lambda x: b @ jnp.sin(A @ x)),
    ("f(x'*x)*b'*A*x", "scalar -> scalar", jnp.cos, lambda x: jnp.cos(x @ x) * (b @ A @ x)),
    (
        "norm(f(A*x + b) - x)^2",
        "vector(m) -> vector(n)",
        mapping,
        lambda x: jnp.sum((mapping(A @ x + b) - x) ** 2),
    ),
    ("f(A + b*x')", "matrix(m,n) -> scalar", field, lambda x: field(A + jnp.outer(b, x))),
]


@pytest.mark.parametrize(("text", "declaration", "f", "whole"), CASES, ids=[c[0] for c in CASES])
@pytest.mark.parametrize(
    ("derive", "reference"),
    [(mc.grad, jax.grad), pytest.param(mc.hessian, jax.hessian, marks=pytest.mark.slow)],
)
def test_kernels_text_and_code_agree_with_autodiff(text, declaration, f, whole, derive, reference):
    derivative = derive(text, "x", f=declaration, A="matrix(m,n)")
    again = mc.parse(str(derivative), **declarations(derivative))
    values = {"A": A, "x": x, "b": b, "f": f}
    with jax.enable_x64(True):
        expected = jax.jit(reference(whole))(x)
        code = jax.jit(lambda x: exported(derivative, "jax")(**values | {"x": x}))(x)
    for found in (derivative(**values), again(**values), np.array(code)):
        assert_close(found, expected)


@pytest.mark.parametrize(
    ("derive", "text", "declared", "answer"),
    [
        (mc.grad, "f(Ax + b)", {}, "A'*grad_f(A*x + b)"),
        (mc.hessian, "f(Ax + b)", {}, "A'*hess_f(A*x + b)*A"),
        (mc.jacobian, "f(Ax)", {"f": "vector(m) -> vector(k)"}, "J_f(A*x)*A"),
        (mc.grad, "sum(f(Ax))", {"f": "scalar -> scalar"}, "A'*f'(A*x)"),
        (mc.grad, "sum(log(σ(x)))", {"sigma": "sigmoid"}, "sigmoid(-x)"),
    ],
)
def test_answers_are_a_textbook_s(derive, text, declared, answer):
    assert str(derive(text, "x", **declared)) == answer


def test_pytorch_code_takes_a_pytorch_function():
    torch = pytest.importorskip("torch")
    code = exported(mc.grad("f(A*x + b)", "x"), "torch")
    tensors = {"A": torch.tensor(A), "x": torch.tensor(x), "b": torch.tensor(b)}
    found = code(f=lambda u: torch.sin(u).sum(), **tensors)
    assert_close(found.numpy(), A.T @ np.cos(A @ x + b))


def test_a_function_of_the_wrong_shape_is_refused():
    with pytest.raises(FormulaError, match="declared vector"):
        mc.parse("f(t)", f="vector(n) -> scalar")
    with pytest.raises(InputError, match="f"):
        mc.grad("f(A*x)", "x")(A=A, x=x, f=jnp.sin)


@pytest.mark.slow
def test_check_draws_functions():
    assert mc.check("f(Ax + b)", "A'*grad_f(A*x + b)", wrt="x")
    assert not mc.check("f(Ax + b)", "A'*grad_f(A*x)", wrt="x")
    assert str(mc.check("f(Ax + b)", "grad_f(A*x + b)", wrt="x").repair) == "A'*grad_f(A*x + b)"
