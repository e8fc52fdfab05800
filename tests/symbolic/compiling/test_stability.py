"""Kernels and exported code stay finite where a literal reading would not."""

import numpy as np
import pytest

import matcalc as mc
from tests.symbolic.references import exported

HUGE = {"z": np.array([-800.0, 0.0, 800.0])}
LABELS = HUGE | {"y": np.array([1.0, 1.0, 0.0])}
SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
BIG = 1e200 * np.eye(3)

CASES = [
    ("norm(x)^2", "x", {"x": np.zeros(2)}, 0.0, [0.0, 0.0]),
    ("norm(x)^4", "x", {"x": np.zeros(2)}, 0.0, [0.0, 0.0]),
    ("norm(x)*norm(x)", "x", {"x": np.zeros(2)}, 0.0, [0.0, 0.0]),
    ("sum(abs(x).^2)", "x", {"x": np.zeros(2)}, 0.0, [0.0, 0.0]),
    ("sum(log(1 + exp(z)))", "z", HUGE, 800 + np.log(2), [0, 0.5, 1]),
    ("sum(1 ./ (1 + exp(-z)))", "z", HUGE, 1.5, [0, 0.25, 0]),
    ("sum(exp(z) ./ (1 + exp(z)))", "z", HUGE, 1.5, [0, 0.25, 0]),
    ("sum(exp(z) ./ (1 + exp(z)).^2)", "z", HUGE, 0.25, [0.0, 0, 0]),
    ("log(sum(exp(z)))", "z", HUGE, 800.0, [0.0, 0, 1]),
    ("sum(log(exp(z) + exp(-z)))", "z", HUGE, 1600 + np.log(2), [-1.0, 0, 1]),
    ("-y'*log(softmax(z))", "z", LABELS, 2400.0, [-1.0, -1, 2]),
    ("-y'*log(exp(z)/sum(exp(z)))", "z", LABELS, 2400.0, [-1.0, -1, 2]),
    (
        "-y'*log(sigmoid(z)) - (1 - y)'*log(1 - sigmoid(z))",
        "z",
        LABELS,
        1600 + np.log(2),
        [-1, -0.5, 1],
    ),
    (
        "-y'*log(1 ./ (1 + exp(-z))) - (1 - y)'*log(1 - 1 ./ (1 + exp(-z)))",
        "z",
        LABELS,
        1600 + np.log(2),
        [-1, -0.5, 1],
    ),
    ("log(det(A))", "A", {"A": BIG}, 600 * np.log(10), np.eye(3) / 1e200),
    ("log(sqrt(det(A)))", "A", {"A": BIG}, 300 * np.log(10), np.eye(3) / 2e200),
    ("det(A)", "A", {"A": SINGULAR}, 0.0, [[4.0, -2], [-2, 1]]),
    ("det(A)", "A", {"A": np.zeros((2, 2))}, 0.0, np.zeros((2, 2))),
    ("det(diag(x))", "x", {"x": np.array([0.0, 2, 3])}, 0.0, [6.0, 0, 0]),
]


@pytest.mark.parametrize("evaluator", [lambda f: f, exported], ids=["kernel", "code"])
@pytest.mark.parametrize(("text", "wrt", "values", "value", "gradient"), CASES)
def test_value_and_gradient_at_extreme_arguments(evaluator, text, wrt, values, value, gradient):
    for formula, expected in ((mc.parse(text), value), (mc.grad(text, wrt), gradient)):
        # Relative to the largest entry, so that a gradient of 1e-200 is not taken for zero.
        tolerance = 1e-10 * np.abs(expected).max()
        found = evaluator(formula)(**values)
        np.testing.assert_allclose(found, np.asarray(expected, float), 0, tolerance, strict=True)


def test_the_logistic_curvature_keeps_its_digits_in_the_tail():
    hessian = mc.hessian("sum(log(1 + exp(z)))", "z")(z=np.array([50.0]))
    np.testing.assert_allclose(hessian, [[np.exp(-50)]], rtol=1e-12)


def test_the_log_of_a_negative_determinant_is_not_made_up():
    assert np.isnan(mc.parse("log(det(A))")(A=np.diag([1.0, -1.0])))
