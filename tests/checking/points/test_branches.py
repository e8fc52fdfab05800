"""Points land on both sides of each threshold that a formula types."""

import numpy as np
import pytest

import matcalc as mc

HUBER = "sum(where(abs(x) <= 500, x.^2/2, 500*(abs(x) - 250)))"


@pytest.mark.parametrize(
    ("formula", "declarations", "is_inside"),
    [
        ("relu(x - 4)", {"x": "scalar"}, lambda x: x > 4),
        ("relu(-x - 4e6)", {"x": "vector(n)"}, lambda x: x.min() < -4e6),
        ("relu(relu(x - 50) - 70)", {"x": "scalar"}, lambda x: x > 120),
        ("(x > 100) - (x > 100.01)", {"x": "scalar"}, lambda x: 100 < x <= 100.01),
        ("((x - 100)^2 < 0.01)", {"x": "scalar"}, lambda x: abs(x - 100) < 0.1),
        ("(exp(x) > 1e30)", {"x": "scalar"}, lambda x: x > np.log(1e30)),
        ("(logdet(S) < -30)", {"S": "spd"}, lambda S: 0 < np.linalg.det(S) < np.exp(-30)),
        (
            "relu(x - 40)*relu(y - 40)*relu(-z - 50)",
            dict.fromkeys("xyz", "scalar"),
            lambda x, y, z: min(x, y) > 40 and z < -50,
        ),
    ],
)
def test_a_formula_that_is_zero_up_to_a_threshold(formula, declarations, is_inside):
    report = mc.equivalent(formula, "0", **declarations)
    assert report.verdict == "wrong"
    assert is_inside(**report.point)


@pytest.mark.parametrize(
    ("f", "claim", "gradient"),
    [
        (HUBER, "x", lambda x: np.clip(x, -500, 500)),
        (HUBER, "minimum(x, 500)", lambda x: np.clip(x, -500, 500)),
        (HUBER, "minimum(maximum(x, -500), 500.01)", lambda x: np.clip(x, -500, 500)),
        ("np.sum(np.clip(x, -300, 300)**2)", "2*x", lambda x: 2 * x * (abs(x) < 300)),
        ("x'x", "minimum(2*x, 1e5)", lambda x: 2 * x),
        (
            "sum(where(x > 40, 2*x, softplus(x)))",
            "sigmoid(x)",
            lambda x: np.where(x > 40, 2, 1 / (1 + np.exp(-x))),
        ),
    ],
)
def test_a_claim_that_is_wrong_only_past_a_threshold(f, claim, gradient):
    report = mc.check(f, claim)
    assert (report.mistake, report.condition) == ("other", None)
    assert "differ where" in report.message
    np.testing.assert_allclose(report.expected, gradient(report.point["x"]))
    assert not np.allclose(report.claimed, report.expected, rtol=1e-6)


def test_a_claim_that_is_right_in_every_branch_needs_no_note():
    report = mc.check(HUBER, "minimum(maximum(x, -500), 500)")
    assert (report.verdict, report.notes) == ("right", ())


def test_each_pinned_threshold_is_reached():
    report = mc.check("sum(relu(x - d))", "(x > d) .* (d < 5)", wrt="x", pin={"d": [1.0, 1000]})
    assert report.point["x"][1] > 1000


@pytest.mark.slow
def test_a_formula_on_one_side_of_a_check_with_an_example():
    assert mc.check(HUBER, lambda x: np.clip(x, -500, 500), np.ones(3))
    assert np.abs(mc.check(HUBER, lambda x: x, np.ones(3)).point[0]).max() > 500
    assert mc.check(lambda x: x @ x, "minimum(2*x, 1e5)", np.ones(3)).point[0].max() > 5e4


@pytest.mark.parametrize("threshold", [59.5, 60.5])
def test_a_function_whose_threshold_is_not_quite_the_formulas(threshold):
    by_claim = mc.check("sum(relu(x - 60))", lambda x: 1.0 * (x > threshold))
    by_f = mc.check(lambda x: np.maximum(x - threshold, 0).sum(), "(x > 60)", np.ones(3))
    for x in (by_claim.point["x"], by_f.point[0]):
        assert ((x > 60) != (x > threshold)).any()


@pytest.mark.parametrize("branch", ["tanh(x) > 2", "x == 3"])
def test_a_branch_that_was_not_reached_is_named(branch):
    report = mc.equivalent(f"({branch})", "0", x="scalar")
    assert f"No point was found where {branch}." in str(report)


def test_a_branch_in_which_rounding_hides_everything_is_named():
    report = mc.equivalent("(abs(x - 1) < 1e-13)", "0", x="scalar")
    assert report.verdict == "wrong" or "abs(x - 1) < 1e-13" in " ".join(report.notes)


def test_an_edit_that_moves_a_threshold_out_of_sight_is_no_repair():
    assert mc.equivalent("0*x", "relu(-x - 400)", x="vector(n)").repair is None
