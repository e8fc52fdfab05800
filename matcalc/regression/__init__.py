"""Regression that is right by default: least squares, ridge, lasso, logistic and LDA."""

from matcalc.regression.linear import least_squares, ridge
from matcalc.regression.linear_fit import LinearFit
from matcalc.regression.sharding import shard_rows

__all__ = ["LinearFit", "least_squares", "ridge", "shard_rows"]
