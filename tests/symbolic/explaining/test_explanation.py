import jax
import numpy as np
import pytest

import matcalc as mc
from tests.symbolic.references import assert_close, draw, run_exported


def left_side(step, wrt, values, change):
    """The value, differential or derivative of the step's subject, by autodiff."""
    symmetric = step.subject.symbols[wrt].symmetric

    def subject(x):
        return step.subject.literal(**values | {wrt: (x + x.T) / 2 if symmetric else x})

    if step.relation == "value":
        return subject(values[wrt])
    if step.relation == "differential":
        return jax.jvp(subject, (values[wrt],), (change,))[1]
    return jax.jacfwd(subject)(values[wrt])


@pytest.mark.parametrize(
    ("text", "wrt", "options"),
    [
        ("x'*A*x", "x", {}),
        ("norm(y - X*beta)^2 + lam*norm1(beta)", "beta", {}),
        ("sum(log(1 + exp(X*w))) - y'*X*w", "w", {"kind": "hessian"}),
        ("logdet(S) + x'*inv(S)*x", "S", {"S": "spd(n)"}),
        ("tr(X^3)/det(X)", "X", {}),
        ("softmax(A*x)", "x", {}),
        ("A*X*B", "X", {}),
        ("norm(x + t*v)", "t", {}),
        ("norm([x; y])^3", "x", {}),
        ("tr(A)", "x", {"x": "vector(n)"}),
    ],
)
@pytest.mark.slow
def test_every_step_is_a_true_equation(text, wrt, options):
    explanation = mc.explain(text, wrt, **options)
    formula, dx = explanation.steps[0].subject, explanation.increment
    values = draw(formula)
    change = draw(formula, seed=1)[wrt]
    for step in explanation.steps:
        extra = {dx.name: change} if dx.name in step.right.symbols else {}
        with jax.enable_x64(True):
            expected = np.array(left_side(step, wrt, values, change))
            assert_close(np.array(step.right.literal(**values, **extra)), expected)


def test_steps_name_their_rules_and_end_in_the_gradient():
    explanation = mc.explain("x'*A*x", "x")
    assert "product rule" in [step.rule for step in explanation.steps]
    assert explanation.result == mc.grad("x'*A*x", "x")
    assert r"\text{product rule}" in explanation.latex()
    assert str(explanation).splitlines()[-1].startswith("grad(f, x) = (A + A')*x")


def test_a_forward_pass_is_explained_layer_by_layer():
    text = "z = W*x + b; h = tanh(z); norm(V*h - y)^2"
    explanation = mc.explain(text, "W")
    values = draw(explanation.steps[0].subject)
    W, x, b, V, y = (values[name] for name in "WxbVy")
    by_h = 2 * V.T @ (V @ np.tanh(W @ x + b) - y)
    by_z = by_h / np.cosh(W @ x + b) ** 2
    adjoints = [step for step in explanation.steps if step.relation == "adjoint"]
    assert [step.left for step in adjoints] == ["G_h", "G_z"]
    for step, expected in zip(adjoints, (by_h, by_z), strict=True):
        assert_close(run_exported(step.right, "numpy", values), expected)
    assert str(explanation.steps[-1]) == "grad(f, W) = G_z*x'"


def test_a_step_shows_how_the_change_is_brought_to_one_side():
    assert "df = tr(B*A*dX)" in str(mc.explain("tr(A*X*B)", "X"))


@pytest.mark.parametrize("text", ["norm([x; y])^3", "z = [x; y]; h = sin(z); sum(h)"])
def test_the_differential_of_a_block_is_in_matrix_notation(text):
    explanation = mc.explain(text, "x")
    assert "contract" not in str(explanation) + explanation.latex()
