"""Chunks and memory-mapped files give the answer of the whole."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import InputError, RankWarning
from tests.regression.exact import conditioned, correlated, exact_fit, labelled, parameters


def streamed(X, y, cuts, weights=None, intercept=True):
    running = mc.RunningLeastSquares(intercept)
    for rows in np.split(np.arange(len(X)), cuts):
        running.update(X[rows], y[rows], None if weights is None else weights[rows])
    return running


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_chunks_of_any_sizes(intercept, alpha):
    X, y = correlated(300, 4)
    weights = np.arange(300) % 3 * 1.0
    fit = streamed(X, np.c_[y, y**2], [1, 1, 2, 5, 200, 299], weights, intercept).fit(alpha)
    whole = mc.ridge(X, np.c_[y, y**2], alpha, intercept, weights)
    for name in ("coef", "intercept", "stderr", "intercept_stderr", "r_squared", "dof"):
        assert_allclose(getattr(fit, name), getattr(whole, name), rtol=1e-11)


def test_as_accurate_as_qr_with_drifting_offsets_and_scales():
    X, y = conditioned(60, 4, 1e7)
    assert_allclose(parameters(streamed(X, y, 60).fit()), exact_fit(X, y), rtol=1e-7)
    X = np.c_[1.7e9 + np.arange(60), np.geomspace(1e-200, 1e200, 60), np.arange(60) > 50]
    assert_allclose(parameters(streamed(X, y, 12).fit()), exact_fit(X, y), rtol=1e-10)


def test_thousands_of_chunks_keep_little_and_still_see_a_dependency():
    group = np.arange(2000) % 3
    running = streamed(np.eye(3)[group], group + 0.5, 2000)
    assert len(pickle.dumps(running)) < 10_000
    with pytest.warns(RankWarning):
        assert_allclose(running.fit().coef, [-1, 0, 1], atol=1e-12)


def test_merging_and_names():
    X, y = correlated(50, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    first = (
        mc.RunningLeastSquares().update(frame[:9], y[:9]).update(frame[9:20][["b", "a"]], y[9:20])
    )
    second = pickle.loads(pickle.dumps(mc.RunningLeastSquares().update(frame[20:], y[20:])))
    fit = mc.RunningLeastSquares().merge(first).merge(second).fit()
    assert_allclose(parameters(fit), exact_fit(X, y), rtol=1e-12)
    assert (fit.names, first.rows, second.rows) == (("a", "b"), 20, 30)
    with pytest.raises(InputError, match="intercept"):
        first.merge(mc.RunningLeastSquares(intercept=False))


def test_a_rejected_chunk_changes_nothing():
    X, y = correlated(20, 2)
    running = streamed(X, y, 2)
    for chunk in ((X[:, :1], y), (X * np.nan, y), (X, np.c_[y, y]), (X, y[1:])):
        with pytest.raises(InputError):
            running.update(*chunk)
    assert_allclose(parameters(running.fit()), exact_fit(X, y), rtol=1e-12)


def test_device_chunks():
    X, y = correlated(40, 2)
    fit = streamed(jnp.asarray(X), jnp.asarray(y), 2).fit()
    assert isinstance(fit.coef, jax.Array)
    assert_allclose(parameters(fit), exact_fit(X, y), rtol=1e-4)


@pytest.mark.parametrize("model", [mc.least_squares, mc.logistic, mc.lda, mc.lasso_path])
def test_a_memory_map_is_read_in_blocks_with_progress(model, tmp_path, capsys):
    X, y = labelled(200_000, 40)
    np.save(tmp_path / "X.npy", X)
    expected = model(X, y).coef
    tracemalloc.start()
    try:
        fit = model(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(fit.coef, expected, rtol=1e-12)
    assert peak < X.nbytes / 4
    assert "reading" in capsys.readouterr().err


def test_a_new_row_count_compiles_nothing(caplog):
    X, y = correlated(150_000, 17)
    mc.least_squares(X, y)
    with jax.log_compiles():
        mc.least_squares(X[:140_001], y[:140_001])
    assert "Compiling" not in caplog.text


def test_updates_from_threads_lose_no_rows():
    X, y = correlated(20_000, 3)
    frame, running = pd.DataFrame(X, columns=list("abc")), mc.RunningLeastSquares()

    def add(start):
        chunk = frame[start : start + 100]
        running.update(chunk.iloc[:, ::-1] if start % 200 else chunk, y[start : start + 100])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(0, len(X), 100)))
    assert running.rows == len(X)
    assert_allclose(running.fit().predict(frame), mc.least_squares(X, y).predict(X), atol=1e-10)


def test_targets_are_matched_by_name_and_a_late_column_is_refused():
    X, y = correlated(20, 2)
    frame, targets = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame({"u": y, "v": y**2})
    running = mc.RunningLeastSquares().update(frame[:9], targets[:9])
    with pytest.raises(InputError, match="'late', which the first chunk lacked"):
        running.update(frame[9:].assign(late=1), targets[9:])
    running.update(frame[9:], targets[9:][["v", "u"]])
    assert_allclose(running.fit().coef, mc.least_squares(X, targets).coef)


@pytest.mark.parametrize("row_type", [pd.Series, dict])
def test_single_rows_go_by_label_and_bring_no_new_column(row_type):
    values, y = correlated(12, 2)
    X, Y = pd.DataFrame(values, columns=["a", "b"]), pd.DataFrame({"u": y, "v": y**2})
    running = mc.RunningLeastSquares().update(X[:11], Y[:11])
    row, targets = dict(X.iloc[11][::-1]), dict(Y.iloc[11][::-1])
    for x, y_row in ((row | {"late": 1.0}, targets), (row, targets | {"late": 1.0})):
        with pytest.raises(InputError, match="'late', which the first chunk lacked"):
            running.update(row_type(x), row_type(y_row))
    fit = running.update(row_type(row), row_type(targets)).fit()
    assert_allclose(fit.coef, [exact_fit(values, target)[1:] for target in (y, y**2)])
