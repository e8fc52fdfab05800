"""Bad input gets an error that names its cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import matcalc as mc
from matcalc.errors import InputError
from tests.regression.exact import labelled

X, Y = labelled(20, 2)
MODELS = {
    "least_squares": mc.least_squares,
    "ridge": lambda X, y, **options: mc.ridge(X, y, 1.0, **options),
    "ridge_path": mc.ridge_path,
    "lasso": lambda X, y, **options: mc.lasso(X, y, 0.1, **options),
    "logistic": lambda X, y, **options: mc.logistic(X, y, 1.0, **options),
    "lda": mc.lda,
    "running": lambda X, y, **options: mc.RunningLeastSquares().update(X, y, **options).fit(),
}


def spoiled(values, position, value):
    values = values.astype(type(value) if isinstance(value, float) else object)
    values[position] = value
    return values


CASES = [
    (spoiled(X, (7, 1), np.nan), Y, "NaN.*row 7, column 1"),
    (spoiled(X, (3, 0), np.inf), Y, "infinity at row 3, column 0"),
    (spoiled(X, (0, 1), np.nan)[:2].repeat(2, 1), [0, 1], "NaN.*row 0, column 2"),
    (X, spoiled(Y, 4, np.nan), "y has NaN.*row 4"),
    (X, Y[:-1], "20 rows but y has 19"),
    (X[:0], Y[:0], "empty|no rows"),
    (X[:, :0], Y, "empty"),
    (X + 0j, Y, "complex"),
    (X, Y + 0j, "complex"),
    (X, None, "y is None"),
    (X[None], Y, "must be a matrix"),
    (scipy.sparse.csr_array(X), Y, "sparse"),
    (spoiled(X, (2, 1), "n/a"), Y, "text 'n/a' at row 2, column 1"),
    (np.ma.masked_greater(X, 1), Y, "masked"),
    (pd.DataFrame({"a": X[:, 0], "b": spoiled(X[:, 1], 5, "?")}), Y, "'b'.*'\\?' at row 5"),
    (pd.DataFrame({"a": pd.array([1] * 19 + [None], "Int64")}), Y, "row 19.*'a'|'a'.*row 19"),
    (pl.DataFrame({"a": [None, *X[1:, 0]]}), Y, "row 0, column 'a'"),
]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_bad_data(model):
    for design, y, message in CASES:
        with pytest.raises(InputError, match=message):
            model(design, y)
    for weights, message in [(-Y, "negative"), (0 * Y, "zero|no rows"), (Y[1:], "weights has 19")]:
        with pytest.raises(InputError, match=message):
            model(X, Y, weights=weights)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_missing_value_is_found_among_many_blocks(model):
    design, y = labelled(100_000, 3)
    for row in (0, 99_998):
        with pytest.raises(InputError, match=f"row {row}, column 2"):
            model(spoiled(design, (row, 2), np.nan), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.least_squares(X, Y, method="qr"), "'auto' or 'gd'"),
        (lambda: mc.least_squares(X, Y, Y), "intercept must be True or False"),
        (lambda: mc.least_squares(X, Y).predict(X[:, :1]), "1 columns, but the fit has 2"),
        (lambda: mc.least_squares(X, Y).predict([[1, np.nan]]), "NaN"),
        (lambda: mc.least_squares(X, Y).summary(robust="HC3"), "holds no rows"),
        (lambda: mc.least_squares(X, Y).robust_stderr(X[1:], Y[1:]), "same rows"),
        (lambda: mc.least_squares(X, Y).confidence_interval(95), "between 0 and 1"),
        (
            lambda: mc.RunningLeastSquares().update(jnp.array(X).at[7, 1].set(np.nan), Y),
            "row 7, column 1",
        ),
        (lambda: mc.ridge(X, Y, -1), "not negative"),
        (lambda: mc.ridge(X, Y, [1, 2]), "ridge_path"),
        (lambda: mc.ridge_path(X, Y, [1, 0]), "positive"),
        (lambda: mc.lasso(X, Y, 1, l1_ratio=2), "from 0 to 1"),
        (lambda: mc.lasso(X, Y, 1, l1_ratio=0.5, penalty="l2"), "only to penalty='l1'"),
        (lambda: mc.logistic(X, 0 * Y), "only one class"),
        (lambda: mc.logistic(X, X[:, 0]), "continuous"),
        (lambda: mc.logistic(X, ["a"] * 19 + [None]), "missing label at row 19"),
        (lambda: mc.logistic(X, ["a"] * 19 + [np.nan]), "missing label at row 19"),
        (lambda: mc.logistic(X, pd.array(["a"] * 19 + [None], "string")), "missing label"),
        (lambda: mc.logistic(X, ["a"] * 19 + [1]), "mixes labels"),
        (lambda: mc.logistic(X, Y, classes=(0, 2)), "not in classes"),
        (lambda: mc.logistic(X, Y, classes=(0, 1, 2)), "class 2 has no rows"),
        (lambda: jax.jit(mc.logistic)(X, Y), "classes="),
        (lambda: mc.lda(X, Y, priors=[0.5, 0.6]), "sum to 1"),
        (lambda: mc.lda(X, Y, priors=[1]), "2 classes"),
        (lambda: mc.lda(X, Y).transform(X, 2), "only 1"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(InputError, match=message):
        call()
