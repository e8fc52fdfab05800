"""Random formulas against autodiff. MATCALC_EXAMPLES=5000 makes the run a long one."""

import os

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, note, settings, strategies as st

import matcalc as mc
from tests.symbolic.random_formulas import SIZES, Builder, draw_values
from tests.symbolic.references import assert_close, declarations, exported

EXAMPLES = int(os.environ.get("MATCALC_EXAMPLES", 40))
SHAPES = [(), (), (), ("n",), ("m",), ("m", "n"), ("n", "n")]
TOLERANCE = 1e-7

pytestmark = pytest.mark.slow

random_cases = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def build(random):
    pair = Builder(random).of(random.choice(SHAPES), random.choice([2, 3, 3, 4]))
    note(pair.formula)
    assume(pair.formula.declared)
    return pair, draw_values(random.randrange(1000))


def reference(function, values, wrt, order):
    """The value and first derivatives. A symmetric variable moves through its symmetric part."""

    def along(x, others):
        return function({**others, wrt: (x + x.T) / 2 if wrt in "SP" else x})

    functions = [along]
    for _ in range(order):
        functions.append(jax.jacfwd(functions[-1]))
    with jax.enable_x64(True):
        results = jax.jit(lambda *args: [f(*args) for f in functions])(values[wrt], values)
        results = [np.array(result) for result in results]
    # Far from 1, or NaN, the literal reference has lost its own digits.
    assume(all(np.abs(result).max() < 1e5 for result in results))
    return results


def value_of(formula, values):
    """The formula's value by its NumPy code, which needs no compiling."""
    function = exported(formula)
    wanted = function.__code__.co_varnames[: function.__code__.co_argcount]
    return np.asarray(function(**{name: (values | SIZES)[name] for name in wanted}), dtype=float)


def assert_right(formula, values, expected):
    assert_close(value_of(formula, values), expected, TOLERANCE)
    if formula.caption is None:
        again = mc.parse(str(formula), **declarations(formula))
        assert_close(value_of(again, values), expected, TOLERANCE)


@random_cases
@given(st.randoms(use_true_random=True))
def test_values_derivatives_and_text_agree_with_autodiff(random):
    (formula, function), values = build(random)
    wrt = random.choice(list(formula.symbols))
    value, first, second = reference(function, values, wrt, 2)
    assert_right(formula, values, value)
    assert_right(mc.simplify(formula), values, value)
    derivative = mc.jacobian(formula, wrt)
    assert_right(derivative, values, first)
    assert_right(mc.jacobian(derivative, wrt), values, second)


@random_cases
@given(st.randoms(use_true_random=True))
def test_jitted_kernels_agree_with_autodiff(random):
    (formula, function), values = build(random)
    wrt = random.choice(list(formula.symbols))
    _, first = reference(function, values, wrt, 1)
    derivative = mc.jacobian(formula, wrt)
    sizes = {name: SIZES[name] for name in derivative.sizes}
    given = {name: values[name] for name in formula.symbols}
    assert_close(derivative(**given, **sizes), first, TOLERANCE)
