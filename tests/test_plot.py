"""Each picture is rendered, and what it draws is compared with the data."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc import plot
from matcalc.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2)) @ [[1, 0.6], [0, 0.8]]
Y = X @ [2, -1] + RNG.normal(size=60)
LOSS = "norm(X*w - y)^2"


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found


def test_contours_show_the_minimum_the_axes_and_the_path(ax):
    run = mc.minimize(LOSS, "w", w=[-3.0, 2.0], X=X, y=Y)
    assert plot.contours(LOSS, "w", path=run, X=X, y=Y, ax=ax) is ax
    assert_allclose(line(ax, "minimum").get_xydata()[0], np.linalg.lstsq(X, Y)[0])
    assert_allclose(line(ax, f"{run.iterations} steps").get_xydata(), run.iterates)
    axis = line(ax, "principal axes")
    direction = np.subtract(axis.get_xy2(), axis.get_xy1())
    assert_allclose(X.T @ X @ direction, np.linalg.eigvalsh(X.T @ X)[0] * direction)


def test_a_saddle_has_contours_but_no_minimum(ax):
    plot.contours("x'Ax", "x", A=np.diag([1.0, -1.0]), x=[1.0, 1.0], ax=ax)
    assert ax.collections and not ax.lines


def test_convergence(ax):
    fit = mc.least_squares(X, Y, method="gd")
    plot.convergence(fit, label="descent", ax=ax)
    assert_allclose(line(ax, "descent").get_ydata()[0], fit.history[0] - fit.history.min())


def test_residuals_join_the_data_to_the_fit(ax):
    plot.residuals(mc.least_squares(X[:, :1], Y), X[:, :1], Y, ax=ax)
    stems = np.array(ax.collections[0].get_segments())
    assert_allclose(stems[:, 0, 1], np.polyval(np.polyfit(X[:, 0], Y, 1), X[:, 0]))
    assert_allclose(stems[:, 1, 1], Y)


@pytest.mark.parametrize("fitting", [mc.ridge_path, mc.lasso_path])
def test_paths_keep_column_names_as_text(ax, fitting):
    path = fitting(pd.DataFrame(X, columns=["_a", r"$\bad{$"]), Y, [0.1, 1.0, 0.01])
    plot.coefficient_path(path, ax=ax)
    assert_allclose(line(ax, " _a").get_ydata(), path.coefs[np.argsort(path.alphas), 0])
    assert ax.get_legend().get_texts()[1].get_text() == r"\$\bad{\$"


def test_unit_balls(ax):
    plot.unit_balls([1, 3], ax=ax)
    assert_allclose((abs(line(ax, "p = 3").get_xydata()) ** 3).sum(1), 1)


def test_the_decision_boundary_is_where_the_odds_are_even(ax):
    labels = np.where(Y > 0, "yes", "no")
    fit = mc.logistic(X, labels)
    plot.decision_boundary(fit, X, labels, ax=ax)
    assert_allclose(fit.predict_proba(ax.collections[-1].get_paths()[0].vertices), 0.5)


def test_the_map_marks_only_the_wrong_entries(ax):
    report = mc.check(lambda W: np.sum(W**2), lambda W: 2 * np.triu(W), np.ones((3, 3)))
    plot.wrong_entries(report, ax=ax)
    np.testing.assert_array_equal(~ax.images[0].get_array().mask, np.tri(3, k=-1, dtype=bool))


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.contours("x'x", "x", x=np.ones(3)), "two entries"),
        (lambda: plot.convergence(mc.least_squares(X, Y)), "no history"),
        (lambda: plot.coefficient_path(mc.ridge(X, Y, 1.0)), "ridge_path"),
        (lambda: plot.decision_boundary(mc.ridge(X, Y, 1.0), X), "logistic or lda"),
        (lambda: plot.unit_balls([0.5]), "not a norm"),
        (lambda: plot.wrong_entries(mc.check("x'x", "2x")), "no wrong entries"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, cause):
    with pytest.raises(InputError, match=cause):
        draw()


def test_a_missing_matplotlib_names_the_extra():
    program = "import sys; sys.modules['matplotlib'] = None; import matcalc.plot"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr


def test_convergence_invents_no_last_point():
    ax = plot.convergence(SimpleNamespace(history=[100.0, 50.0, 10.0]))
    assert list(ax.lines[0].get_ydata()) == [90, 40, 40]


def test_the_wrong_entries_of_a_complex_gradient_are_shown_by_their_modulus():
    z = np.array([3 + 4j, 1j])
    ax = plot.wrong_entries(mc.check(lambda z: np.sum(abs(z) ** 2), lambda z: z, z))
    np.testing.assert_allclose(ax.images[0].get_array(), [[5, 1]], rtol=1e-6)
