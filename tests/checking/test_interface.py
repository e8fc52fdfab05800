"""What `check` refuses, and the exceptions that it passes on."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError
from tests.checking.examples import A, quadratic, x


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
        ((np.sum, np.ones_like, x), {"wrt": ()}, "names no argument"),
        ((np.sum, np.ones_like, x), {"rtol": 1}, "no option 'rtol'"),
        ((np.sum, np.ones_like, x), {"kind": "grad"}, "'gradient'"),
        ((np.sum, np.ones_like, x), {"seed": -1}, "seed"),
        ((np.sum, np.ones_like, x), {"budget": 3}, "budget"),
        ((np.sum, np.ones_like, x + 1j), {}, "only a real function"),
        ((np.linalg.norm, np.diag, x + 1j), {"kind": "hessian"}, 'kind="hvp"'),
        ((np.sum, True, x), {}, "must return a pair"),
        ((np.sum, np.cos, x), {"kind": "entrywise"}, "same shape"),
        ((np.sin, lambda x, g: g, x, np.ones(3)), {"kind": "vjp"}, "those of f's outputs"),
        ((lambda x: (x @ x, 3 * x), None, x), {}, "pass True"),
        ((lambda x: (jnp.sum(x), 3 * x), None, x), {}, "pass True"),
        ((np.sum, np.ones_like, np.ones(0)), {}, "empty"),
        ((np.trace, np.ones_like, A.view(np.matrix)), {}, "np.matrix"),
        ((np.sum, lambda x: None, x), {}, "returned None"),
        ((np.diff, np.cos, x), {}, 'kind="jacobian"'),
        ((math.fsum, None, x), {}, "does not return their arrays"),
        ((quadratic, quadratic, x, A), {"symmetric": "A"}, "not a symmetric"),
    ],
)
def test_bad_input(args, options, words):
    with pytest.raises(InputError, match=words):
        mc.check(*args, **options)


@pytest.mark.parametrize("symmetric", [0, "A", [0]])
def test_symmetric_adds_to_a_formulas_declarations(symmetric):
    def f(A, B, x):
        return x @ (A + B) @ x

    S = A + A.T
    report = mc.check(f, "2*(A + B)*x", S, S @ S, x, wrt="x", symmetric=symmetric, B="symmetric")
    assert (report.verdict, report.symmetric) == ("right", ("A", "B"))
