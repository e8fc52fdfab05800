"""Random programs against JAX. Set MATCALC_EXAMPLES for a longer run."""

import os

import jax
import pytest

import matcalc as mc
from matcalc import jax as ours
from tests.jax_code.comparing import assert_same
from tests.jax_code.programs import random_program

EXAMPLES = int(os.environ.get("MATCALC_EXAMPLES", 6))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_gradients(seed):
    f, args = random_program(seed)
    assert ours.reading(f, (0, 1, 2))(*args).reason is None
    assert_same(*(jax.jit(library.value_and_grad(f, (0, 1, 2)))(*args) for library in (ours, jax)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(500, 500 + EXAMPLES // 2))
def test_an_outer_derivative_by_other_arguments(seed):
    f, args = random_program(seed, length=4)
    nested = (jax.jacrev(library.value_and_grad(f), (1, 2)) for library in (ours, jax))
    assert_same(*(jax.jit(function)(*args) for function in nested), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1000 + EXAMPLES))
def test_hessians_and_formulas(seed):
    f, args = random_program(seed, length=4)
    assert_same(*(jax.jit(library.hessian(f))(*args) for library in (ours, jax)), 1e-8)
    gradient, truth = mc.grad(f, *args), jax.jit(jax.grad(f))(*args)
    for evaluate in (gradient, gradient.literal):
        found = jax.jit(lambda x, y, z, evaluate=evaluate: evaluate(x=x, y=y, z=z))(*args)
        assert_same(found, truth, 1e-7)
