"""How spectral derivatives print, what their kernels do, and what happens outside their domains."""

import pickle
import re

import jax
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError
from matcalc.symbolic.calculus.autodiff import expanded
from matcalc.symbolic.compiling.planning import plan
from matcalc.symbolic.compiling.work import work
from matcalc.symbolic.expression.nodes import walk
from matcalc.symbolic.expression.sizes import entry_count
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from tests.symbolic.references import assert_close, declarations, draw, run_exported

KINDS = {"S": "spd(n)", "P": "spd(n)", "A": "matrix(n,n)", "G": "matrix(n,n)", "X": "matrix(m,n)"}
I = np.eye(3)
G = np.random.default_rng(0).normal(size=(3, 3))


def parse(text):
    return mc.parse(text, **{x: kind for x, kind in KINDS.items() if re.search(rf"\b{x}\b", text)})


@pytest.mark.parametrize(
    ("text", "wrt", "answer"),
    [
        ("tr(S*logm(S))", "S", "logm(S) + eye(n)"),
        ("-sum(eigvals(S) .* log(eigvals(S)))", "S", "-logm(S) - eye(n)"),
        ("sum(log(eigvals(S)).^2)", "S", "2*inv(S)*logm(S)"),
        ("tr(sqrtm(S))", "S", "S^(-1/2)/2"),
        ("tr(S^(t))", "S", "t*S^(t - 1)"),
        ("tr(sqrtm(X'*X + eps*eye(n)))", "X", "X*(X'*X + eps*eye(n))^(-1/2)"),
        ("norm(logm(P^(-1/2)*S*P^(-1/2)), 'fro')^2", "S", "2*inv(S)*logm(S*inv(P))"),
        ("tr(S*(logm(S) - logm(P)))", "P", "-logm_frechet(P, S)"),
        ("tr(expm(A .* A))", "A", "2*(A .* expm(A .* A)')"),
        ("tr(G'*expm(A))", "A", "expm_frechet(A', G)"),
        ("expm(t*A)*x", "t", "A*expm(t*A)*x"),
        ("lambda_min(S)", "S", "eigvec_min(S)*eigvec_min(S)'"),
        ("nuclear_norm(X)", "X", "left_svecs(X)*right_svecs(X)'"),
        ("sum(log(1 + svals(X).^2))", "X", "2*X*inv(X'*X + eye(n))"),
        ("sum(log(svals(X)))", "X", "left_svecs(X)*diag(1 ./ svals(X))*right_svecs(X)'"),
        ("mean(svals(X))", "X", "left_svecs(X)*right_svecs(X)'/min(m,n)"),
    ],
)
def test_textbook_answers(text, wrt, answer):
    assert str(mc.jacobian(parse(text), wrt)) == answer


@pytest.mark.parametrize(
    ("text", "wrt"),
    [
        ("tr(S + P - 2*sqrtm(sqrtm(P)*S*sqrtm(P)))", "P"),
        ("norm(logm(P^(-1/2)*S*P^(-1/2)), 'fro')^2", "S"),
        ("tr(sqrtm(S*P))", "S"),
        ("norm(expm(t*A)*x - y)^2", "A"),
        ("tr(A^3*expm(-A))", "A"),
        ("tr(G*A^(t))", "t"),
        ("tr(expm(-t*S)*G)/tr(expm(-t*S))", "t"),
        ("x'*(eigvecs(S) .* softmax(eigvals(S))')*eigvecs(S)'*x", "S"),
        ("lambda_max(X'*X)/lambda_min(X'*X)", "X"),
        ("sum(X.^3)/sigma_max(X)", "X"),
        ("norm(pinv(X)*y)^2", "X"),
    ],
)
@pytest.mark.slow
def test_kernels_and_printed_forms_against_differences(text, wrt):
    lower = parse(text)
    values = draw(lower)
    step = 1e-6 * draw(lower, seed=1)[wrt]
    for _ in range(2):
        derivative = mc.jacobian(lower, wrt)
        got = run_exported(derivative, "numpy", values)
        ends = (values | {wrt: values[wrt] + sign * step} for sign in (1, -1))
        high, low = (run_exported(lower, "numpy", end) for end in ends)
        assert_close(1e6 * np.tensordot(got, step, step.ndim), 1e6 * (high - low) / 2, 1e-6)
        printed = str(mc.Formula(derivative.node, derivative.declared))
        again = mc.parse(printed, **declarations(derivative))
        assert_close(run_exported(again, "numpy", values), got)
        lower = derivative


@pytest.mark.parametrize(
    ("text", "wrt"), [("tr(S*logm(S))", "S"), ("tr(G*expm(A))", "A"), ("norm(svals(X))", "X")]
)
def test_people_see_only_functions_that_they_can_write(text, wrt):
    formula = parse(text)
    shown = f"{mc.explain(formula, wrt)} {mc.simplify(formula)}"
    assert not re.search(r"\b_|contract", shown)
    assert str(pickle.loads(pickle.dumps(mc.grad(formula, wrt)))) == str(mc.grad(formula, wrt))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, True) for text in ("A + A'", "2*X'*X + t*eye(n)", "A'*(S*A)/3", "x*x' - S")],
        *[(text, True) for text in ("X'*diag(w)*X", "sqrtm(P)*S*sqrtm(P)", "exp.(S) .* inv(P)")],
        *[(text, False) for text in ("A - A'", "S*P", "S + x'", "S .* x'", "A*S*A", "x*y'")],
    ],
)
def test_symmetry_by_form(text, expected):
    assert is_symmetric(parse(text).node) == expected


# Work -----------------------------------------------------------------------------------------

N = 100


def steps_of(formula):
    sizes = dict.fromkeys(formula.sizes, N)
    return plan(expanded(formula.program, sizes), sizes), sizes


@pytest.mark.parametrize(
    ("derive", "text", "wrt"),
    [
        (mc.grad, "tr(G*logm(S)*sqrtm(S)) + tr(expm(-t*S)) + lambda_max(S)*sum(eigvals(S))", "S"),
        (mc.grad, "nuclear_norm(X)/sigma_max(X) + sum(log(svals(X))) + norm(pinv(X)*y)", "X"),
        (mc.grad, "tr(G*logm(M)) + tr(sqrtm(M)) + norm(eigvals(M)) where M = X'*X", "X"),
        (mc.hessian, "lambda_max(S + diag(w))", "w"),
    ],
)
def test_one_factorisation_and_only_matrices(derive, text, wrt):
    steps, sizes = steps_of(derive(parse(text), wrt))
    assert sum(node.op in ("_eigh", "_svd") for node in walk(steps)) == 1
    assert max(entry_count(node.shape, sizes) for node in walk(steps)) == N**2
    assert work(steps, sizes) < (3 if derive is mc.hessian else 60) * N**3


EVERY_ALGORITHM = (
    "tr(G*expm(A)) + tr(G*logm(A)) + tr(G*sqrtm(A)) + tr(G*S^(1/3)) + lambda_max(S)"
    " + logsumexp(svals(A)) + tr(pinv(A)) + tr(G*chol(S))"
)


@pytest.mark.slow
def test_everything_lowers_for_cuda():
    formula = parse(EVERY_ALGORITHM)
    derivatives = [mc.grad(formula, "S"), mc.hvp(formula, "A", "G")]

    def everything(values):
        return [f(**values) for f in derivatives], formula.literal(**values)

    values = {name: np.float32(value) for name, value in draw(formula).items()}
    program = jax.jit(everything).trace(values).lower(lowering_platforms=("cuda",)).as_text()
    calls = set(re.findall(r"custom_call @(\w+)", program))
    assert calls
    assert all(name.startswith("cu") for name in calls), calls


@pytest.mark.slow
@pytest.mark.parametrize("library", ["jax", "torch"])
@pytest.mark.parametrize("wrt", ["S", "A"])
def test_each_library_at_equal_eigenvalues(library, wrt):
    texts = {"S": "tr(G*S^(1/3))", "A": "tr(G*expm(A)*logm(A)) + logsumexp(svals(A))"}
    product = mc.hvp(parse(texts[wrt]), wrt, "G")
    values = {"S": 2 * I, "A": 3 * I, "G": G}
    expected = run_exported(product, "numpy", values)
    assert np.isfinite(expected).all()
    assert_close(run_exported(product, library, values), expected)
    single = run_exported(product, library, {x: np.float32(v) for x, v in values.items()})
    assert single.dtype == np.float32
    assert_close(single.astype(float), expected, 1e-4)


def test_a_kernel_at_equal_eigenvalues():
    hessian = mc.hessian("tr(expm(S + diag(w)))", "w", S="symmetric(n)")
    assert_close(hessian(S=0 * I, w=np.zeros(3)), I)


@pytest.mark.slow
def test_jax_differentiates_the_iterations_in_reverse():
    trace = parse("tr(G*logm(A))")
    assert_close(np.float64(jax.grad(lambda A: trace(A=A, G=G))(2 * I)), G.T / 2, 1e-5)


# Kinks and domains ----------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("text", "point"),
    [("lambda_max(A)", I), ("sigma_max(A)", I), ("nuclear_norm(A)", np.ones((3, 3)))],
)
def test_a_kink_gives_a_subgradient(text, point):
    formula = parse(text)
    slope = run_exported(mc.grad(formula, "A"), "numpy", {"A": point})
    for change in (G + G.T, -G - G.T, I, -point, -slope - slope.T):
        before, after = (run_exported(formula, "numpy", {"A": x}) for x in (point, point + change))
        assert after >= before + np.sum(slope * change) - 1e-12


INDEFINITE = np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 3]])


@pytest.mark.parametrize("kind", ["symmetric(n)", "matrix(n,n)"])
@pytest.mark.parametrize(
    ("name", "text", "point", "reason"),
    [
        ("logm", "tr(logm(A))", INDEFINITE, "eigenvalue -1"),
        ("logm", "norm(logm(A), 'fro')", np.diag([0.0, 1, 2]), "eigenvalue 0"),
        ("sqrtm", "tr(sqrtm(A)^2)", INDEFINITE, "eigenvalue -1"),
        ("sqrtm", "sum(sqrtm(A), 'all')", -I, "eigenvalue -1"),
        ("powm", "tr(A^(0.3))", INDEFINITE, "eigenvalue -1"),
        ("expm", "tr(expm(A))", np.inf * (1 + I), "NaN or infinity"),
        ("eigvals", "sum(eigvals(A))", np.nan * I, "NaN or infinity"),
        ("svals", "nuclear_norm(A)", np.nan * I, "NaN or infinity"),
    ],
)
def test_outside_the_domain_is_nan_with_a_reason(name, text, point, reason, kind):
    formula = mc.parse(text, A=kind)
    with np.errstate(all="ignore"):
        for result in (formula, mc.grad(formula, "A")):
            assert np.isnan(run_exported(result, "numpy", {"A": point})).all()
    assert reason in FUNCTIONS[name].domain(point)
    assert FUNCTIONS[name].domain(I + G @ G.T) is None


@pytest.mark.parametrize(
    ("name", "point", "reason"),
    [("lambda_max", G, "not symmetric"), ("chol", INDEFINITE, "smallest eigenvalue is -1")],
)
def test_a_factorisation_that_does_not_exist(name, point, reason):
    formula = parse(f"norm({name}(A))")
    for result in (formula, mc.grad(formula, "A")):
        with pytest.raises(InputError, match=reason):
            result(A=point)
        assert np.isnan(jax.jit(lambda A, f=result: f(A=A))(point)).all()
