"""Pickles hold only public names and plain values, and those of the last format still open."""

import pickle
import pickletools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc import sklearn as estimators
from matcalc.errors import InputError
from tests.regression.results.format1_fits import (
    ESTIMATORS,
    FILE,
    FITS,
    FRAME,
    TWO,
    WEIGHTS,
    X,
    Y,
    stream,
)

STORED = pickle.loads(FILE.read_bytes())
GLMS = {
    "poisson": lambda: mc.glm(FRAME, np.exp(Y).round(), "poisson"),
    "typed": lambda: mc.glm(X, Y, "sqrt(c + (y - eta)^2)", c=2.0),
}
MEMBERS = (
    *("coef", "intercept", "stderr", "intercept_stderr", "p_values", "r_squared", "rows", "rank"),
    *("condition_number", "coefs", "loo_errors", "log_likelihood", "means", "scalings", "deviance"),
)


def assert_alike(old, new):
    assert type(old) is type(new) and old.names == new.names
    for name in MEMBERS:
        if getattr(new, name, None) is not None:
            assert_allclose(getattr(old, name), getattr(new, name), rtol=1e-6, err_msg=name)
    for name in ("predict_proba", "predict_path", "transform", "predict_interval", "leverage"):
        if hasattr(new, name):
            assert_allclose(getattr(old, name)(X), getattr(new, name)(X), rtol=1e-6, atol=1e-12)
    assert old.summary().title == new.summary().title
    assert np.shape(old.predict(X)) == np.shape(new.predict(X))


@pytest.mark.parametrize("name", FITS)
def test_fits_of_format_1(name):
    old = pickle.loads(STORED[name])
    assert_alike(old, FITS[name]())
    assert_alike(pickle.loads(pickle.dumps(old)), old)


def test_inference_from_format_1():
    old, new = pickle.loads(STORED["least_squares"]), FITS["least_squares"]()
    assert_allclose(old.covariance, new.covariance)
    assert_allclose(*(fit.robust_stderr(X, Y, weights=WEIGHTS)[0] for fit in (old, new)))
    logistic = pickle.loads(STORED["logistic"])
    assert (logistic.predict(X) == FITS["logistic"]().predict(X)).all()
    with pytest.raises(InputError, match="Fit it again"):
        logistic.robust_stderr(X, TWO, weights=WEIGHTS)


def test_a_batch_on_a_device_of_format_1():
    fits = pickle.loads(STORED["batch"])
    assert isinstance(fits.coef, jax.Array)
    assert_allclose(fits.covariance[1], mc.least_squares(X, 2 * Y).covariance, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_of_format_1(name):
    old, new = pickle.loads(STORED[name]), getattr(estimators, name)().fit(FRAME, ESTIMATORS[name])
    assert old.get_params() == new.get_params()
    assert_allclose(old.score(FRAME, ESTIMATORS[name]), new.score(FRAME, ESTIMATORS[name]))
    assert_alike(old.fit_, new.fit_)


@pytest.mark.parametrize("intercept", [True, False])
def test_streams_of_format_1_go_on(intercept):
    running = pickle.loads(STORED["stream", intercept])
    running.update(FRAME[20:][["c", "a", "b"]], Y[20:], WEIGHTS[20:])
    assert_alike(running.fit(), mc.least_squares(FRAME, Y, intercept, WEIGHTS))
    assert pickle.loads(STORED["empty"]).merge(stream(True, 30)).rows == 30


@pytest.mark.parametrize("make", [*(FITS | GLMS).values(), lambda: stream(False, 30)])
def test_a_pickle_names_nothing_private(make):
    made = make()
    stored = pickle.dumps(made, protocol=2)
    names = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    ours = {name for name in names if name.startswith(("matcalc", "jax"))}
    assert ours == {"matcalc.regression restore"}
    pair = pickle.loads(stored), made
    assert_alike(*(x.fit() if isinstance(x, mc.RunningLeastSquares) else x for x in pair))


def test_a_later_format_is_refused():
    restore, (version, *rest) = FITS["lasso"]().__reduce__()
    with pytest.raises(InputError, match="Upgrade matcalc"):
        restore(version + 1, *rest)
