"""The product and chain rules, against derivatives worked by hand."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from matcalc import identities as ids
from matcalc.errors import InputError

RNG = np.random.default_rng(0)
A, z = RNG.normal(size=(2, 3)), RNG.normal(size=3)


def test_signatures():
    rules = ids.product_rule, ids.bilinear_product_rule, ids.chain_rule
    assert ["".join(inspect.signature(rule).parameters) for rule in rules] == ["yxz", "yAxz", "fgx"]


def test_product_rules_on_host_data_are_float64():
    result = ids.product_rule(jnp.sin, jnp.exp, z)
    assert type(result) is np.ndarray
    np.testing.assert_allclose(result, np.exp(z) * (np.sin(z) + np.cos(z)), rtol=1e-13)
    result = ids.bilinear_product_rule(lambda z: A @ z, A, lambda z: z**2, z)
    np.testing.assert_allclose(result, A.T @ A @ z**2 + 2 * z * (A.T @ A @ z), rtol=1e-13)


def test_the_chain_rule_has_the_axes_of_f_and_then_of_x():
    np.testing.assert_allclose(
        ids.chain_rule(jnp.sin, lambda x: A @ x, z), np.cos(A @ z)[:, None] * A, rtol=1e-13
    )
    np.testing.assert_allclose(ids.chain_rule(jnp.sum, jnp.sin, A), np.cos(A), rtol=1e-13)
    assert ids.chain_rule(jnp.exp, jnp.sin, 0.5) == pytest.approx(np.exp(np.sin(0.5)) * np.cos(0.5))


def test_under_jit_and_vmap():
    result = jax.jit(jax.vmap(lambda z: ids.product_rule(jnp.sin, jnp.cos, z)))(A)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, np.cos(2 * A), atol=1e-6)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((z, jnp.sin, z), "y must be a function"),
        ((jnp.sin, np.cos, z), "cannot differentiate x"),
        ((jnp.sin, lambda z: A @ z, z), "Sizes disagree"),
    ],
)
def test_bad_input(args, words):
    with pytest.raises(InputError, match=words):
        ids.product_rule(*args)
