"""The derived kernels drive the solvers: spoil one, and each solver that runs it fails."""

import contextlib
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import MatcalcError
from matcalc.identities.losses import d2_softmax_regression
from matcalc.regression.models.families import FAMILIES, family_of
from matcalc.regression.models.logistic import LOG_LOSS
from matcalc.regression.numerics import kernels, losses
from tests.regression.exact import conditioned, labelled

X, LABELS = labelled(60, 3, 3)
Y, TYPED = X @ [1, 2, 3] + LABELS, "log(1 + (y - eta)^2)"
TALL = np.tile(X, (7000, 1)), np.tile(Y, 7000)
SOLVERS = {
    "least squares": lambda: mc.least_squares(X, Y),
    "by QR": lambda: mc.least_squares(*conditioned(40, 3, 1e6)),
    "tall": lambda: mc.least_squares(*TALL),
    "ridge": lambda: mc.ridge(X, Y, 1.0),
    "descent": lambda: mc.least_squares(X, Y, method="gd"),
    "running": lambda: mc.RunningLeastSquares().update(X, Y).fit(),
    "ridge path": lambda: mc.ridge_path(X, Y, [1e12]),
    "lasso": lambda: mc.lasso(X, Y, 0.1),
    "proximal": lambda: mc.lasso(X, Y, 0.1, method="proximal"),
    "logistic": lambda: mc.logistic(X, LABELS > 0),
    "multinomial": lambda: mc.logistic(X, LABELS),
    "lda": lambda: mc.lda(X, LABELS),
    "typed": lambda: mc.glm(X, Y, TYPED),
    **{name: lambda name=name: mc.glm(X, (LABELS + 1) / 4, name) for name in FAMILIES},
}
LOSSES = {name: family.loss for name, family in FAMILIES.items()}
LOSSES |= {"logistic": LOG_LOSS, "typed": family_of(TYPED, ()).loss}
SQUARES = ["least squares", "by QR", "tall", "ridge", "descent", "running", "proximal"]
RUNS = {
    "d_mse": (kernels.d_mse, SQUARES),
    "mse": (kernels.mse, ["descent", "proximal"]),
    "d2_mse": (kernels.d2_mse, ["logistic", "multinomial", *FAMILIES]),
    "d2_weighted_mse": (kernels.d2_weighted_mse, ["typed"]),
    "d_squares": (kernels.d_squares, ["ridge path"]),
    "d_fitted": (kernels.d_fitted, ["lasso"]),
    "cross_entropies": (losses.cross_entropies, ["multinomial"]),
    "probabilities": (losses.probabilities, ["multinomial"]),
    **{
        f"{name} {which}": (kernel, [name])
        for name, loss in LOSSES.items()
        for which, kernel in loss.kernels.items()
    },
}


def spoil(kernel, monkeypatch, change):
    function, needed = kernel._exported
    monkeypatch.setitem(vars(kernel), "_exported", (lambda **v: change(function(**v)), needed))


@pytest.mark.parametrize(("kernel", "solvers"), RUNS.values(), ids=RUNS)
def test_a_kernel_that_gives_nan(kernel, solvers, monkeypatch):
    right = {name: SOLVERS[name]().coef for name in solvers}
    spoil(kernel, monkeypatch, lambda result: result * np.nan)
    for name in solvers:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(MatcalcError):
            assert not np.allclose(SOLVERS[name]().coef, right[name], atol=0), name


def test_a_wrong_gram_matrix(monkeypatch):
    """NaN would only send these solvers to QR, so this one is wrong but plausible."""
    right = mc.least_squares(X, Y).stderr, SOLVERS["lda"]().coef
    spoil(kernels.d2_mse, monkeypatch, lambda gram: gram + np.diag(gram.diagonal()) / 8)
    assert not np.allclose(mc.least_squares(X, Y).stderr, right[0], rtol=0.01)
    assert not np.allclose(SOLVERS["lda"]().coef, right[1], rtol=0.01)


def test_the_softmax_hessian_is_the_catalogues():
    loss, theta = losses.CrossEntropy(3), np.arange(6.0).reshape(3, 2) / 4
    by_class = d2_softmax_regression(X, theta @ loss.contrasts)
    expected = np.einsum("akbl,mk,nl->ambn", by_class, loss.contrasts, loss.contrasts)
    found = loss.hessian(X, np.ones(60), X @ theta, LABELS[:, None], {})[0]
    assert_allclose(found, expected.reshape(6, 6))
