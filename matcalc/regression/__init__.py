"""Regression that is right by default: least squares, ridge, lasso, any typed loss, and LDA."""

from matcalc.regression import format1 as format1
from matcalc.regression.data.shards import shard_rows
from matcalc.regression.models.glm import GLMFit, glm
from matcalc.regression.models.lasso import LassoFit, LassoPath, lasso, lasso_path
from matcalc.regression.models.lda import DiscriminantFit, lda
from matcalc.regression.models.least_squares import LinearFit, least_squares, ridge
from matcalc.regression.models.logistic import LogisticFit, logistic
from matcalc.regression.models.ridge_path import RidgePath, ridge_path
from matcalc.regression.models.running import RunningLeastSquares
from matcalc.regression.results.storage import restore as restore

__all__ = [
    "DiscriminantFit",
    "GLMFit",
    "LassoFit",
    "LassoPath",
    "LinearFit",
    "LogisticFit",
    "RidgePath",
    "RunningLeastSquares",
    "glm",
    "lasso",
    "lasso_path",
    "lda",
    "least_squares",
    "logistic",
    "ridge",
    "ridge_path",
    "shard_rows",
]
