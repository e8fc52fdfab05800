"""Regression that is right by default: least squares, ridge, lasso, logistic and LDA."""

from matcalc.regression.discriminant import DiscriminantFit, lda
from matcalc.regression.lasso_fit import LassoFit, LassoPath, lasso, lasso_path
from matcalc.regression.linear import least_squares, ridge
from matcalc.regression.linear_fit import LinearFit
from matcalc.regression.logistic_fit import LogisticFit, logistic
from matcalc.regression.sharding import shard_rows
from matcalc.regression.spectrum import RidgePath, ridge_path
from matcalc.regression.streaming import RunningLeastSquares

__all__ = [
    "DiscriminantFit",
    "LassoFit",
    "LassoPath",
    "LinearFit",
    "LogisticFit",
    "RidgePath",
    "RunningLeastSquares",
    "lasso",
    "lasso_path",
    "lda",
    "least_squares",
    "logistic",
    "ridge",
    "ridge_path",
    "shard_rows",
]
