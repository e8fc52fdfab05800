"""What fits report, against statsmodels, and how they show it."""

import pickle
import re

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import matcalc as mc
from tests.regression.exact import correlated, labelled, with_ones

STACKLOSS = sm.datasets.stackloss.load_pandas()
X, Y = STACKLOSS.exog.to_numpy(), STACKLOSS.endog.to_numpy()
WEIGHTS = 1.0 + np.arange(len(X)) % 3


@pytest.fixture(params=[(True, None), (True, WEIGHTS), (False, WEIGHTS)])
def case(request):
    intercept, weights = request.param
    model = sm.WLS(Y, with_ones(X) if intercept else X, 1.0 if weights is None else weights)
    return mc.least_squares(X, Y, intercept, weights), model, weights


def test_classical_inference(case):
    fit, model, weights = case
    peer = model.fit()
    table = fit.summary(level=0.9).tables[0].columns
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int(0.1).T]
    assert_allclose(list(table.values()), expected, rtol=1e-9)
    assert_allclose(fit.p_values, peer.pvalues[-3:], rtol=1e-9)
    assert_allclose(fit.confidence_interval(), peer.conf_int()[-3:].T, rtol=1e-9)
    assert_allclose(fit.r_squared, peer.rsquared, rtol=1e-12)
    assert_allclose(fit.residual_std**2, peer.scale, rtol=1e-12)
    assert_allclose(fit.condition_number, peer.condition_number, rtol=1e-9)
    hat = model.wexog @ np.linalg.pinv(model.wexog)
    assert_allclose(fit.leverage(X, weights), hat.diagonal(), rtol=1e-10)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors(case, kind):
    fit, model, weights = case
    peer = model.fit(cov_type=kind)
    table = fit.summary(X, Y, robust=kind, weights=weights).tables[0].columns
    assert_allclose([table["std err"], table["p"]], [peer.bse, peer.pvalues], rtol=1e-8)


def test_robust_errors_survive_an_offset():
    plain = mc.least_squares(X, Y).robust_stderr(X, Y)[0]
    assert_allclose(mc.least_squares(X + 1e13, Y).robust_stderr(X + 1e13, Y)[0], plain, rtol=1e-10)


def test_a_row_of_leverage_one_adds_nothing_to_robust_errors():
    design = np.c_[X, np.arange(len(X)) == 0]
    expected = mc.least_squares(X[1:], Y[1:]).robust_stderr(X[1:], Y[1:])[0]
    errors = mc.least_squares(design, Y).robust_stderr(design, Y)[0]
    assert_allclose(errors[:3], expected)
    assert errors[3] < 10


def test_intervals(case):
    fit, model, weights = case
    peer = model.fit().get_prediction(model.exog, weights=model.weights)
    assert_allclose(fit.predict_interval(X, weights=weights), peer.conf_int(obs=True).T, rtol=1e-9)
    assert_allclose(fit.predict_interval(X, kind="confidence"), peer.conf_int().T, rtol=1e-9)


def test_ridge_errors_are_the_spread_of_its_linear_map():
    fit, design = mc.ridge(X, Y, 50.0), with_ones(X)
    linear_map = np.linalg.solve(design.T @ design + np.diag([0, 50, 50, 50]), design.T)
    assert_allclose(fit.dof, len(X) - np.trace(design @ linear_map))
    assert_allclose(fit.stderr, fit.residual_std * np.linalg.norm(linear_map[1:], axis=1))


MODELS = {
    "least_squares": mc.least_squares,
    "ridge": lambda X, y: mc.ridge(X, y, 1.0),
    "ridge_path": mc.ridge_path,
    "lasso": lambda X, y: mc.lasso(X, y, 0.01),
    "lasso_path": mc.lasso_path,
    "logistic": mc.logistic,
    "lda": mc.lda,
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names_and_show_them_as_text(model, library):
    design, y = labelled(80, 3, classes=3)
    names = ["<script>", "a_b$", "c$"]
    frame = library.DataFrame(dict(zip(names, design.T, strict=True)))
    fit = model(frame, library.Series(y))
    assert_allclose(fit.predict(frame[names[::-1]]), model(design, y).predict(design))
    with pytest.raises(ValueError, match=r"lacks column 'c\$'"):
        fit.predict(frame[names[:2]])
    html = fit._repr_html_()
    assert "<script>" not in html and "&lt;script&gt;" in html and "a_b$" in html
    assert "mathjax_ignore" in html and not re.search(r"color|background", html)
    assert all(name in str(fit.summary()) for name in names)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_fit_holds_no_rows_and_pickles(model):
    design, y = labelled(5000, 3)
    before = design.copy()
    fit = model(design, y)
    assert (design == before).all()
    assert max(np.size(leaf) for leaf in jax.tree.leaves(fit)) < 1000
    assert (pickle.loads(pickle.dumps(fit)).predict(design) == fit.predict(design)).all()


def test_several_targets_get_a_table_each():
    design, y = correlated(30, 2)
    both, second = mc.least_squares(design, np.c_[y, y**2]), mc.least_squares(design, y**2)
    tables = both.summary(design, np.c_[y, y**2], robust="HC2").tables
    expected = second.summary(design, y**2, robust="HC2").tables[0]
    assert_allclose(list(tables[1].columns.values()), list(expected.columns.values()))
    assert_allclose(both.predict_interval(design)[0][:, 1], second.predict_interval(design)[0])
