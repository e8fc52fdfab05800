"""Banded matrices and padded vectors in kernels, against autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc

CASES = [
    ("hessian", "sum((x[1:] - x[:-1]**2)**2 * y[1:])"),
    ("hessian", "sum(sin(x[2:] - 2*x[1:-1] + x[:-2]) / y[:-2]) - sum(x**3)"),
    ("hessian", "sum(exp(x[:2] * x[-2:])) + sin(x @ y)"),
    ("hessian", "sum((x[1::2] - x[:-1:2])**4) + sum((x[1:4] * x[2:5])[1:]**2)"),
    ("jacobian", "x[3:] * x[:-3] - y[1:-2] / x[1:-2]"),
]


@pytest.mark.parametrize(("name", "text"), CASES)
def test_shifted_slices(name, text):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 6))
    found = getattr(mc, name)(text, "x", x="vector(6)", y="vector(6)")(x=x, y=y)
    with jax.enable_x64(True):
        function = eval(f"lambda x, y: {text}", {n: getattr(jnp, n) for n in ("sum", "sin", "exp")})
        np.testing.assert_allclose(found, jax.jit(getattr(jax, name)(function))(x, y), atol=1e-11)


def test_a_chain_needs_no_arithmetic_off_its_diagonals():
    text, n = "sum((x[1:] - x[:-1]**2)**2)", 300
    hessian = jax.jit(lambda x: mc.hessian(text, "x")(x=x))
    program = jax.make_jaxpr(hessian)(jnp.ones(n)).pretty_print()
    assert f"[{n},{n}] = add" not in program and f"[{n},{n}] = select_n" in program


@pytest.mark.parametrize(
    "text", ["sum((x[2:] - x[:-2]**2)**2)", "sum(x[:-9]**3) - sum(x[5:]**2)", "sum(x[:9] * x[-9:])"]
)
def test_the_ends_of_a_long_chain(text):
    x = np.random.default_rng(0).uniform(1, 2, 20_000)
    with jax.enable_x64(True):
        truth = jax.jit(jax.grad(eval(f"lambda x: {text}", {"sum": jnp.sum})))(x)
    np.testing.assert_allclose(mc.grad(text, "x")(x=x), truth, atol=1e-12)
