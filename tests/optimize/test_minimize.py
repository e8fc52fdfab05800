"""Each method, on formulas whose minima are known."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc import progress
from matcalc.errors import ConvergenceWarning, MatcalcError
from tests.regression.compiling import quick_jit
from tests.regression.exact import exact_fit

each_method = pytest.mark.parametrize("method", ["auto", "gd", "newton"])
# Descent hands the verdict over as the default method does, and takes as long again to compile.
both_methods = pytest.mark.parametrize("method", ["auto", "newton"])
by_newton = partial(mc.minimize, method="newton")
RNG = np.random.default_rng(0)
DESIGN, TARGET = RNG.normal(size=(20, 3)), RNG.normal(size=20)
SQUARES = "norm(y - X*b)^2"
ROSENBROCK = "(1 - u'*x)^2 + 100*(v'*x - (u'*x)^2)^2"
VALLEY = {"x": [-1.2, 1.0], "u": [1, 0], "v": [0, 1]}


def cases(both, newton):
    """Newton's method gives every verdict, and BFGS takes three times as long to compile."""
    return [("auto", *case) for case in both] + [("newton", *case) for case in both + newton]


@each_method
@pytest.mark.parametrize(
    ("x_units", "y_unit"), [(1.0, 1.0), (1e-40, 1e30), (1e20, 1e-20), ([1e-8, 1, 1e8], 1.0)]
)
def test_least_squares_in_any_units(method, x_units, y_unit):
    X, y = DESIGN * x_units, TARGET * y_unit
    result = mc.minimize(SQUARES, "b", method=method, b=np.zeros(3), X=X, y=y)
    assert result.converged is True and type(result.x) is np.ndarray
    assert_allclose(result.x * x_units / y_unit, np.linalg.lstsq(DESIGN, TARGET)[0], rtol=1e-9)


@each_method
def test_the_history_follows_the_iterates(method):
    result = mc.minimize(ROSENBROCK, "x", method=method, **VALLEY)
    assert_allclose(result.x, 1, rtol=1e-8)
    assert result.iterates.shape == (result.iterations + 1, 2)
    assert_allclose(result.iterates[[0, -1]], [VALLEY["x"], result.x])
    a, b = result.iterates.T
    assert_allclose(result.history, (1 - a) ** 2 + 100 * (b - a**2) ** 2, atol=1e-12)


@pytest.mark.parametrize(
    ("method", "text", "start", "minimum"),
    cases(
        both=[
            ("x'*x", [3.0, -1.0], [0, 0]),
            ("sum(x - log(x))", [50.0, 1e-3], [1, 1]),
            ("1e9 + (x - 2)^2", 0, 2),
        ],
        newton=[
            ("sum(x.^4)", [3.0, -1.0], [0, 0]),
            ("sum(exp(x) - 2*x)", [60.0, -5.0], [np.log(2)] * 2),
            ("sqrt(1 + (x - 2)^2)", 40, 2),
        ],
    ),
)
def test_awkward_minima(method, text, start, minimum):
    assert_allclose(mc.minimize(text, "x", method=method, x=start).x, minimum, atol=1e-9)


def test_a_positive_definite_variable_stays_so():
    S, C = mc.spd("S", "n"), mc.symmetric("C", "n")
    values = {"S": np.eye(3), "C": DESIGN.T @ DESIGN}
    result = mc.minimize(mc.tr(S @ C) - mc.logdet(S), S, method="newton", **values)
    assert_allclose(result.x, np.linalg.inv(values["C"]), atol=1e-11)


def test_newton_leaves_a_saddle():
    result = mc.minimize("(x'*x - 1)^2", "x", method="newton", x=np.zeros(40))
    assert_allclose(np.linalg.norm(result.x), 1)
    assert result.iterates is None


@both_methods
def test_failure_warns(method):
    with pytest.warns(ConvergenceWarning, match="2 steps"):
        assert not mc.minimize(ROSENBROCK, "x", method=method, max_iter=2, **VALLEY).converged
    with pytest.warns(ConvergenceWarning):
        assert not mc.minimize("sum(x)", "x", method=method, x=[1.0, 2.0]).converged


@pytest.mark.slow
def test_inside_jax():
    def total(y):
        return mc.minimize(SQUARES, "b", b=np.zeros(3), X=DESIGN, y=y).x.sum()

    values, gradients = quick_jit(jax.vmap(jax.value_and_grad(total)))(jnp.array([TARGET, -TARGET]))
    expected = np.linalg.pinv(DESIGN).sum(axis=0)
    assert_allclose(gradients[1], expected, atol=1e-5)
    assert_allclose(values[0], expected @ TARGET, atol=1e-5)
    assert isinstance(total(jnp.asarray(TARGET)), jax.Array)


@each_method
def test_long_runs_show_progress_and_hear_an_interrupt(method, monkeypatch, capsys):
    monkeypatch.setitem(progress.Progress.__init__.__kwdefaults__, "patience", 0.0)
    advance = progress.Progress.advance

    def interrupt(self, steps=1):
        advance(self, steps)
        raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mc.minimize(ROSENBROCK, "x", method=method, **VALLEY)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("x'*x", {}, "starting point is needed"),
        ("x'*A*x", {"x": [1.0]}, "needed for A"),
        ("2*x", {"x": [1.0]}, "scalar"),
        ("sum(log(x))", {"x": [-1.0]}, "nan at the starting point"),
        ("x'*x", {"x": [1.0], "method": "bfgs"}, "'gd' or 'newton'"),
        ("x'*x", {"x": [1.0], "tol": 1e-3}, "'tol'"),
    ],
)
def test_bad_input(text, values, message):
    with pytest.raises(MatcalcError, match=message):
        mc.minimize(text, "x", **values)


@pytest.mark.parametrize("text", ["sum(cos(x)) + 2", "x'*x"], ids=["maximum", "minimum"])
def test_descent_from_a_stationary_start(text):
    result = mc.minimize(text, "x", x=np.zeros(2))
    assert result.converged and abs(result.value) < 1e-15


@pytest.mark.parametrize(
    ("method", "text", "start"),
    cases(
        both=[
            ("sum(exp(x))", [0.0, 1.0]),
            ("1 + exp(u'*x) + (v'*x - 1)^2", [0.0, 0.0]),
            ("(u'*x)^3 + (v'*x)^2", [1.0, 1.0]),
            ("sum(sigmoid(x))", [50.0]),
            ("1 + 1e-18*sum(x)", [0.0, 0.0]),
        ],
        newton=[
            ("exp(u'*x + v'*x) + (u'*x - v'*x)^2", [0.3, 0.1]),
            ("(u'*x)^2 - (v'*x)^2", [1.0, 0.0]),
            ("-sum(log(x))", [1.0, 2.0]),
            ("sum(1/x)", [1.0]),
            ("sum(tanh(x))", [0.0]),
            ("1 + (u'*x - 1)^2 + 1e-18*v'*x", [3.0, 2.0]),
        ],
    ),
)
def test_what_has_no_minimum_is_not_certified(method, text, start):
    axes = {"u": [1, 0], "v": [0, 1]} if "u'" in text else {}
    with pytest.warns(ConvergenceWarning):
        assert not mc.minimize(text, "x", method=method, x=start, **axes).converged


def test_a_curved_valley_that_falls_without_end_is_not_certified():
    text = "(v'*x - (u'*x)^2)*(v'*x - 2*(u'*x)^2)"
    with pytest.warns(ConvergenceWarning):
        assert not mc.minimize(text, "x", x=[1.0, 1.4], u=[0.6, 0.8], v=[-0.8, 0.6]).converged
    far = mc.minimize("x'*x/2 - b'*x", "x", x=[0.0, 0.0], b=[1e20, -3e20])
    assert far.converged
    assert_allclose(far.x, [1e20, -3e20])


@pytest.mark.parametrize("axes", [np.eye(2), np.array([[0.6, 0.8], [-0.8, 0.6]])])
def test_a_saddle_that_rises_along_every_line_is_left(axes):
    """Peano's surface is −a⁴/4 on b = 3a²/2, so with a⁶/6 added it is least at a = ±1."""
    text = "(v'*x - (u'*x)^2)*(v'*x - 2*(u'*x)^2) + (u'*x)^6/6"
    result = by_newton(text, "x", x=[0.0, 0.0], u=axes[0], v=axes[1])
    assert_allclose([*abs(axes @ result.x), result.value], [1, 1.5, -1 / 12])


@both_methods
@pytest.mark.filterwarnings("ignore::matcalc.errors.ConvergenceWarning")
def test_a_minimum_out_of_reach_is_found_or_not_certified(method):
    bump = mc.minimize("1 - exp(-sum((x - 8).^2))", "x", method=method, x=np.zeros(2))
    assert bump.value < 1e-6 or not bump.converged


@both_methods
@pytest.mark.parametrize("noise", [0, 1])
def test_a_cubic_in_years(method, noise):
    years = np.arange(2000.0, 2020.0)
    X, y = np.vander(years, 4), (years - 2005) ** 3 / 100 + noise * TARGET
    result = mc.minimize(SQUARES, "b", method=method, b=np.zeros(4), X=X, y=y)
    assert result.converged
    assert_allclose(result.x, exact_fit(X, y, intercept=False), rtol=1e-5)


def test_a_plateau_of_a_jax_function_is_a_minimum_unless_it_has_underflowed():
    result = mc.minimize(lambda x: jnp.sum(jax.nn.relu(x - 1) ** 2), [3.0, -2.0])
    assert result.converged and result.value < 1e-25
    assert by_newton(lambda x: jnp.maximum(1 - x, 0).sum(), [-3.0, 0.5]).value == 0
    with pytest.warns(ConvergenceWarning):
        assert not by_newton(lambda x: jax.nn.softplus(x).sum(), [3.0, -2.0]).converged


@both_methods
def test_declarations_keep_a_matrix_positive_definite(method):
    values = {"S": np.eye(2), "A": np.array([[6.0, 2.0], [2.0, 4.0]])}
    result = mc.minimize(
        "tr(S*A) - logdet(S)", "S", method=method, declarations={"S": "spd"}, **values
    )
    assert_allclose(result.x, np.linalg.inv(values["A"]))
    with pytest.warns(ConvergenceWarning):  # Among all matrices, that point is a saddle.
        assert not by_newton("tr(S*A) - logdet(S)", "S", **values).converged


@both_methods
@pytest.mark.parametrize(
    ("convert", "first", "rtol"), [(np.array, 1e6, 1e-6), (jnp.array, 2015, 0.05)]
)
def test_a_column_of_years(method, convert, first, rtol):
    X, y = np.c_[np.ones(20), first + np.arange(20) % 10], TARGET + np.arange(20) % 10
    result = mc.minimize(SQUARES, "b", method=method, b=convert([0.0, 0.0]), X=X, y=y)
    assert result.converged
    assert_allclose(result.x[1], np.polyfit(X[:, 1] - first, y, 1)[0], rtol=rtol)


@pytest.mark.parametrize(("method", "rows"), [("gd", 7), ("auto", 130)])
@pytest.mark.slow
def test_a_factorisation_from_a_start_that_leads_to_a_saddle(method, rows):
    M = np.random.default_rng(1).normal(size=(rows, 5))
    start = {"U": np.ones((rows, 2)), "V": np.ones((5, 2))}
    result = mc.minimize("norm(M - U*V')^2", ["U", "V"], method=method, M=M, **start)
    assert result.converged and result.x["V"].shape == (5, 2)
    assert_allclose(result.value, np.sum(np.linalg.svd(M)[1][2:] ** 2))


@pytest.mark.slow
def test_many_variables_in_uneven_units():
    units, b = np.geomspace(1e-4, 1e4, 600), np.sin(np.arange(600))
    result = mc.minimize("norm(d.*x - b)^2 + sum(d.*x)^2", "x", max_iter=20, x=0 * b, d=units, b=b)
    assert_allclose(result.x * units, b - b.sum() / 601, atol=1e-9)


@both_methods
def test_minima_that_are_not_unique(method):
    X = DESIGN[:, [0, 1, 1]]
    result = mc.minimize(SQUARES, "b", method=method, b=np.ones(3), X=X, y=TARGET)
    assert_allclose(X @ result.x, X @ np.linalg.lstsq(X, TARGET)[0], atol=1e-10)
    assert by_newton("sum(relu(x - 1).^2)", "x", x=[3.0, -2.0]).value < 1e-25


def test_a_jax_function():
    def loss(p, X=DESIGN, rows=slice(None)):
        return jnp.sum((X @ p["w"] + p["b"] - TARGET)[rows] ** 2)

    start, expected = {"w": [0, 0, 0], "b": 0.0}, mc.least_squares(DESIGN[:9], TARGET[:9])
    result = mc.minimize(loss, "p", p=start, X=DESIGN, rows=np.arange(9))
    assert_allclose(np.r_[result.x["b"], result.x["w"]], np.r_[expected.intercept, expected.coef])
    assert_allclose(by_newton(lambda x: jnp.sum(jnp.cosh(x - 2)), [0.0, 5.0]).x, 2)


def test_a_function_is_read_again_when_what_it_closes_over_changes():
    def loss(x):
        return jnp.sum((x - centre) ** 2) + jax.nn.relu(weight) * x @ x

    for centre, weight in ((TARGET[:2], 1.0), (TARGET[2:4], 1.0), (TARGET[2:4], 3.0)):
        assert_allclose(by_newton(loss, np.zeros(2)).x, centre / (1 + weight))


@pytest.mark.slow
def test_a_function_that_closes_over_a_tracer():
    def best(t):
        return mc.minimize(lambda x: jnp.sum(jnp.cosh(x - t**2)), np.zeros(1), method="newton").x[0]

    assert_allclose(quick_jit(jax.value_and_grad(best))(1.5), (2.25, 3), rtol=1e-5)


COMPLEX, COMPLEX_TARGET = DESIGN + 1j * DESIGN[::-1, ::-1], TARGET + 1j * TARGET[::-1]


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (SQUARES, {"b": np.zeros(3, complex)}),
        ("(y - X*b)'*(y - X*b)", {"b": np.zeros(3), "declarations": {"b": "complex vector"}}),
        (lambda b, X, y: jnp.sum(abs(y - X @ b) ** 2), {"b": [0j, 0j, 0j]}),
    ],
)
def test_a_complex_variable(f, options):
    result = by_newton(f, "b", X=COMPLEX, y=COMPLEX_TARGET, **options)
    assert result.converged and result.iterates.dtype == complex
    assert_allclose(result.x, np.linalg.lstsq(COMPLEX, COMPLEX_TARGET)[0], rtol=1e-10)


def test_a_real_variable_of_complex_data():
    result = mc.minimize(SQUARES, "b", method="newton", b=np.zeros(3), X=COMPLEX, y=COMPLEX_TARGET)
    stacked = (np.concatenate([part.real, part.imag]) for part in (COMPLEX, COMPLEX_TARGET))
    assert_allclose(result.x, np.linalg.lstsq(*stacked)[0], rtol=1e-10)


def test_a_hermitian_variable_stays_so():
    M, declared = COMPLEX[:3], {"S": "hermitian"}
    result = mc.minimize("norm(S - M)^2", "S", declarations=declared, S=np.eye(3), M=M)
    assert_allclose(result.x, (M + M.conj().T) / 2, atol=1e-12)


@pytest.mark.parametrize("f", ["sum(z.^2)", lambda z: jnp.sum(z**2)])
def test_a_complex_objective_is_refused(f):
    with pytest.raises(MatcalcError, match="needs a real"):
        mc.minimize(f, "z", z=[1j, 2])


@pytest.mark.parametrize(
    "text",
    [
        r"\sum_{i=1}^n (y_i - w^T x_i - b)^2",
        "sum((y[i] - X[i] @ w - b)**2 for i in range(n))",
        "p = X*w + b\nr = p - y\nr'*r",
    ],
)
def test_several_variables_of_a_pasted_formula(text):
    result = mc.minimize(text, ["w", "b"], method="newton", w=np.zeros(3), b=0, X=DESIGN, y=TARGET)
    expected = np.linalg.lstsq(np.c_[DESIGN, np.ones(20)], TARGET)[0]
    assert_allclose(np.r_[result.x["w"], result.x["b"]], expected)


def test_what_a_formula_binds_itself_needs_no_value():
    class Binding:
        def __init__(self, **bound):
            self.bound = bound

        def __call__(self, values):
            return self.bound | dict(values)

    for centre in (TARGET[:2], TARGET[2:4]):
        formula = replace(mc.parse("norm(x - c)^2"), complete=Binding(c=centre))
        assert_allclose(mc.minimize(formula, "x", method="newton", x=np.zeros(2)).x, centre)


@pytest.mark.parametrize("f", [jnp.tanh, lambda x: 1 - jnp.exp(-((x - 100) ** 2))])
def test_a_start_where_the_slope_has_underflowed_is_not_certified(f):
    with pytest.warns(ConvergenceWarning):
        assert not by_newton(f, -25.0).converged


def test_a_numpy_integer_can_index():
    assert_allclose(by_newton(lambda x, k: x @ x + x[k], np.zeros(2), k=np.int64(1)).x, [0, -0.5])


@pytest.mark.slow
def test_a_saddle_among_many_stiff_variables():
    def f(x):
        return np.logspace(0, 8, 299) @ x[1:] ** 2 + (x[0] ** 2 - 1) ** 2

    assert_allclose(abs(mc.minimize(f, np.r_[0, np.ones(299)], max_iter=40).x[0]), 1)
