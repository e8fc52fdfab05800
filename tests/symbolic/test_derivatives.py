import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, ShapeError
from tests.symbolic.references import assert_close, autodiff, draw

TEXTBOOK = [
    ("grad", "x'*A*x", "x", "(A + A')*x"),
    ("grad", "norm(X*w - y)^2", "w", "2*X'*(X*w - y)"),
    ("grad", "sum(softplus(X*w)) - y'*X*w", "w", "X'*(sigmoid(X*w) - y)"),
    (
        "grad",
        "-y'*log(sigmoid(X*w)) - (1 - y)'*log(1 - sigmoid(X*w))",
        "w",
        "X'*(sigmoid(X*w) - y)",
    ),
    ("grad", "sum(log(1 + exp(-y .* (X*w))))", "w", "-X'*(y .* sigmoid(-y .* (X*w)))"),
    ("grad", "norm(A*X*B - C)^2 + lam*norm(X)^2", "X", "2*A'*(A*X*B - C)*B' + 2*lam*X"),
    ("grad", "norm(W'*W - I)^2", "W", "4*W*(W'*W - eye(n))"),
    ("grad", "norm(M .* (U*V' - R))^2", "V", "2*(M.^2 .* (U*V' - R))'*U"),
    ("grad", "norm(X - X*W*W')^2", "W", "2*((X*W*W' - X)'*X + X'*(X*W*W' - X))*W"),
    ("grad", "a'*inv(X)*b", "X", "-inv(X)'*a*b'*inv(X)'"),
    ("grad", "logdet(X)", "X", "inv(X)'"),
    ("grad", "tr(X^3)", "X", "3*(X^2)'"),
    ("grad", "g'*V'*softmax(K*x)", "x", "K'*(u .* (V*g - u'*V*g)) where u = softmax(K*x)"),
    ("grad", "sqrt(norm(x - mean(x))^2 + t)", "x", "(x - mean(x))/sqrt(norm(x - mean(x))^2 + t)"),
    ("grad", "norm(A*(x + t*v) - b)^2", "t", "2*(A*(x + t*v) - b)'*A*v"),
    ("grad", "sum(C .* log(C ./ (U*V)))", "V", "-U'*(C ./ (U*V))"),
    ("grad", "softmax(u)'*log(softmax(u))", "u", "softmax(u) .* (u - u'*softmax(u))"),
    ("grad", "logdet(P*X*Q) + tr(P + X + Q)", "X", "inv(X)' + eye(n)"),
    (
        "grad",
        "c'*(u - mean(u))/norm(u - mean(u))",
        "u",
        "(c - (c'*(u - mean(u)))*(u - mean(u))/norm(u - mean(u))^2 - sum(c)/n)/norm(u - mean(u))",
    ),
    ("grad", "sum(sigmoid(A*u))", "u", "A'*(p .* (1 - p)) where p = sigmoid(A*u)"),
    ("grad", "logdet(B'*diag(u)*B)", "u", "diag(B*inv(B'*diag(u)*B)*B')"),
    ("grad", "sum(abs(u).^4)", "u", "4*u.^3"),
    ("grad", "sum(max(0, A*u - b).^2)", "u", "2*A'*maximum(0, A*u - b)"),
    ("hessian", "norm(relu(A*u))^2", "u", "2*A'*diag((A*u > 0))*A"),
    ("grad", "norm(relu(A*u))^2", "u", "2*A'*relu(A*u)"),
    ("grad", "logdet(diag(u))", "u", "1 ./ u"),
    ("jacobian", "softmax(x)", "x", "diag(p) - p*p' where p = softmax(x)"),
    ("jacobian", "x - logsumexp(x)", "x", "eye(n) - ones(n)*softmax(x)'"),
    ("jacobian", "A*X*B", "X", "Jacobian of vec(f) by vec(X): kron(B', A)"),
    ("jacobian", "X'", "X", "Jacobian of vec(f) by vec(X): commutation(m, n)"),
    ("jacobian", "A*x", "A", "Jacobian by vec(A): kron(x', eye(m))"),
    ("hessian", "logdet(A'*diag(w)*A)", "w", "-(A*inv(A'*diag(w)*A)*A').^2"),
    ("hessian", "(x'*x)^2", "x", "8*x*x' + 4*(x'*x)*eye(n)"),
    ("hessian", "logsumexp(A*x)", "x", "A'*(diag(p) - p*p')*A where p = softmax(A*x)"),
    ("hessian", "norm(A*X - B)^2", "X", "Hessian by vec(X): 2*kron(eye(p), A'*A)"),
]


@pytest.mark.parametrize(("operation", "text", "wrt", "expected"), TEXTBOOK)
def test_derivatives_are_right_and_read_as_in_a_textbook(operation, text, wrt, expected):
    formula = mc.parse(text)
    derivative = getattr(mc, operation)(formula, wrt)
    values = draw(formula)
    assert_close(derivative(**values), autodiff(operation, formula, wrt, values))
    assert str(derivative) == expected


@pytest.mark.parametrize("text", ["tr(A*X*B*X')", "logdet(X)", "a'*inv(X)*b", "sum(tanh(A*X*b))"])
def test_the_kron_form_is_the_hessian_by_stacked_columns(text):
    formula = mc.parse(text)
    hessian, values = mc.hessian(formula, "X"), draw(formula)
    entries = values["X"].size
    expected = autodiff("hessian", formula, "X", values).reshape(entries, entries, order="F")
    assert_close(mc.Formula(hessian.caption.node, hessian.declared)(**values), expected)


def test_declared_symmetry_shortens_the_result():
    assert str(mc.grad("x'*A*x", "x", A="symmetric(n)")) == "2*A*x"
    assert str(mc.grad("logdet(P)", "P", P="spd(n)")) == "inv(P)"


def test_the_gradient_by_a_symmetric_matrix_is_symmetric():
    assert str(mc.grad("tr(A*S)", "S", S="symmetric(n)")) == "(A + A')/2"


def test_third_derivatives():
    formula = mc.parse("logsumexp(A*x)")
    values = draw(formula)
    second = mc.hessian(formula, "x")
    assert_close(mc.jacobian(second, "x")(**values), autodiff("jacobian", second, "x", values))


@pytest.mark.parametrize(("text", "wrt"), [("logsumexp(A*x)", "x"), ("tr(inv(X)*A)", "X")])
def test_hvp_is_the_hessian_times_the_direction(text, wrt):
    product = mc.hvp(text, wrt, "v")
    values = draw(product)
    direction = values["v"]
    hessian = autodiff("hessian", mc.parse(text), wrt, {k: values[k] for k in values if k != "v"})
    assert_close(product(**values), np.tensordot(hessian, direction, direction.ndim))


def test_the_hvp_of_a_slice_prints_as_a_formula():
    product = mc.hvp("sum(sin(x(2:n)))", "x", x="vector(n)")
    x, v = np.array([0.1, 0.2, 0.3]), np.array([1.0, 2.0, 3.0])
    again = mc.parse(str(product), x="vector(n)", v="vector(n)")
    assert_close(again(x=x, v=v), [0, 1, 1] * -np.sin(x) * v)


def test_a_direction_of_another_shape_is_refused():
    with pytest.raises(ShapeError, match="same shape"):
        mc.hvp("x'*A*x", "x", "A")


def test_a_constant_has_a_zero_gradient_of_the_variables_shape():
    gradient = mc.grad("tr(A)", "x", x="vector(k)")
    assert_close(gradient(A=np.eye(2), x=np.ones(3)), np.zeros(3))


def test_grad_of_a_vector_points_to_jacobian():
    with pytest.raises(FormulaError, match="jacobian"):
        mc.grad("A*x", "x")


def test_a_letter_that_is_only_added_to_scalars_is_one():
    assert mc.parse("x'Ax + b'x + c").symbols["c"].kind == "scalar"
    with pytest.raises(FormulaError, match='c="scalar"'):
        mc.grad("x'Ax + b'x + exp(c)", "x")


def test_an_unknown_variable_is_refused():
    with pytest.raises(ValueError, match=r"'z' is not among the symbols \(x, A\)"):
        mc.grad("x'*A*x", "z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("inv(X'*X)*X'*X*w", "w"),
        ("inv(inv(A))", "A"),
        ("3*x.^2 - 6*x.*y + 3*y.^2", "3*(x - y).^2"),
        ("(A*B)' - B'*A' + C", "C"),
        ("A*x + A'*x", "(A + A')*x"),
        ("exp(z)/sum(exp(z))", "softmax(z)"),
        ("sum(x - mean(x))", "0"),
    ],
)
def test_simplify(text, expected):
    assert str(mc.simplify(text)) == expected


@pytest.mark.slow
def test_a_deep_network_keeps_its_shared_parts():
    hidden = mc.vector("x", "n")
    for layer in range(50):
        hidden = hidden + mc.tanh(mc.matrix(f"W{layer}", "n", "n") @ hidden)
    loss = mc.norm(hidden) ** 2
    gradient = mc.grad(loss, "W0")
    assert len(str(gradient)) < 10_000
    values = {name: value / 8 for name, value in draw(loss).items()}
    with jax.enable_x64(True):
        expected = np.array(jax.grad(lambda W: loss.literal(**values | {"W0": W}))(values["W0"]))
    assert_close(gradient(**values), expected)


@pytest.mark.slow
def test_output_does_not_depend_on_the_hash_seed():
    program = (
        """import matcalc as mc; print(mc.hessian("(x'*A*x)/(x'*B*x) + logsumexp(C*x)", "x"))"""
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("text", ["(x + y).^2 + 2*x + 1", "(x + y).^2 + 2*y + 1"])
def test_a_part_of_the_cross_term_does_not_make_a_square(text):
    formula = mc.parse(text)
    values = draw(formula)
    assert_close(mc.simplify(formula)(**values), formula(**values))


def test_the_default_direction_is_a_new_symbol():
    product = mc.hvp("(v'*x)^2", "x")
    assert_close(product(v=[1.0, 2.0], v1=[1.0, 0.0]), [2.0, 4.0])
    assert str(mc.hvp("x'*x", "x")) == "2*v"


def test_a_high_power_of_a_quotient_keeps_its_bracket():
    assert str(mc.grad("(t/1e-3)^200", "t")) == "200000*(t/0.001)^199"


@pytest.mark.parametrize("root", ["sqrt(2/pi)", "0.7978845608", "0.7978845608028654"])
@pytest.mark.parametrize("operation", ["grad", "hessian"])
def test_products_of_long_decimals_print_as_decimals(operation, root):
    gelu = mc.parse(f"sum(0.5*x.*(1 + tanh({root}*(x + 0.044715*x.^3))))")
    text, values = str(getattr(mc, operation)(gelu, "x")), draw(gelu)
    assert not re.search(r"/\d[\de]", text)
    assert_close(mc.parse(text)(**values), autodiff(operation, gelu, "x", values), 1e-14)


def test_a_short_quotient_stays_exact():
    assert str(mc.grad("x'*x/7/11/13", "x")) == "2*x/1001"
