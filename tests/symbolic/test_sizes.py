"""Sizes are polynomials in names, and 1 is a size like any other."""

import random
import re

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError
from matcalc.symbolic.expression.sizes import named_size, size_value
from tests.symbolic.random_formulas import Builder
from tests.symbolic.references import assert_close, declarations, draw, run_exported


def test_equal_sizes_have_one_spelling():
    m, n = named_size("m"), named_size("n")
    assert (m + 1) * (n + m) == n + m * n + m * m + m == "m*m+m*n+m+n"
    assert size_value((m + 1) * (n + m), {"m": 2, "n": 5}) == 21


def test_a_size_is_found_from_a_sum():
    formula = mc.parse("sum(z)*m + sum(x)", z="vector(n+2*m)", x="vector(n)")
    assert formula(z=np.ones(7), x=np.ones(3)) == 17
    with pytest.raises(InputError, match="Sizes disagree"):
        formula(z=np.ones(6), x=np.ones(3))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_a_declared_size_of_one_gives_what_a_named_size_of_one_does(seed):
    choices, named = random.Random(seed), mc.size("n")
    while not named.declared or re.search(r"[(,]2[,)]|2:", str(named)):  # One entry has no second.
        named, _ = Builder(choices).of(choices.choice([(), ("m",), ("m", "n"), ("m", "m")]), 2)
    fixed = {
        x: kind.replace("(m", "(1").replace(",m", ",1") for x, kind in declarations(named).items()
    }
    text = str(named).replace("(m)", "(1)").replace("(m,", "(1,").replace(",m)", ",1)")
    declared = mc.parse(text, **fixed, U="matrix(1,1)")
    sizes, wrt = {"m": 1, "n": 3}, choices.choice(list(named.symbols))
    values = draw(named, sizes=sizes) | sizes
    for _ in range(3):
        expected = run_exported(named, "numpy", values)
        for form in (declared, mc.Formula(declared.node, declared.declared)):
            assert_close(run_exported(form, "numpy", values), expected, 1e-8)
        named, declared = mc.jacobian(named, wrt), mc.jacobian(declared, wrt)
        str(declared)


def test_a_one_by_one_product_keeps_its_axes_and_serves_as_a_scalar():
    x, column = np.array([[1.0], [2.0]]), {"x": "matrix(n,1)"}
    assert mc.parse("x'*x", **column)(x=x).shape == (1, 1)
    assert_close(mc.grad("x'*x", "x", **column)(x=x), 2 * x)
    assert_close(mc.parse("(x'*x)*x*x' + x'*x", **column)(x=x), 5 * x @ x.T + 5)
