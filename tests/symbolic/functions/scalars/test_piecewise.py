"""Derivatives at a kink."""

import numpy as np
import pytest

import matcalc as mc
from tests.symbolic.references import autodiff, run_exported


@pytest.mark.parametrize("text", ["max(0, z)", "min(z, 0)", "max(z, 1)", "max(0, 1 - z)"])
def test_the_printed_gradient_agrees_with_the_kernel_at_a_tie(text):
    formula = mc.parse(f"sum({text})", z="vector(n)")
    values = {"z": np.array([-1.0, 0.0, 1.0, 2.0])}
    expected = autodiff("grad", formula, "z", values)
    gradient = mc.grad(formula, "z")
    assert 0.5 in abs(expected)
    for result in (gradient, mc.parse(str(gradient), z="vector(n)")):
        np.testing.assert_array_equal(run_exported(result, "numpy", values), expected)


def test_a_hinge_prints_as_a_step():
    assert str(mc.grad("sum(max(0, z))", "z")) == "heaviside(z)"
    assert str(mc.grad("sum(min(0, z))", "z")) == "heaviside(-z)"
