"""The block summary of logistic regression: the loss of some rows, and its derivatives.

With k classes each column of the design has k − 1 parameters: the log-odds, or orthonormal
contrasts of the classes' scores.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from matcalc.optimize.control import namespace
from matcalc.regression import kernels
from matcalc.regression.frame import Frame
from matcalc.regression.rows import Block


def contrasts(classes: int) -> np.ndarray:
    """The scores that each parameter gives the classes. Beyond two they are Helmert's rows."""
    if classes == 2:
        return np.array([[0.0, 1.0]])
    sizes = np.arange(1, classes)[:, None]
    rows = (np.arange(classes) < sizes) - sizes * (np.arange(classes) == sizes)
    return rows / np.sqrt(sizes * (sizes + 1))


class Statistics(NamedTuple):
    """What a fit reports that depends smoothly on the data, in the frame's weights."""

    loss: Any
    totals: Any  # The weight of each class.
    count: Any  # Of the rows with a positive weight.


@dataclass(frozen=True)
class LogLoss:
    """The gradient, the Hessian if `curved`, and the `Statistics` of a block.

    The derivatives are by z, for the parameters basis @ z, or without a basis for z itself.
    """

    classes: int
    curved: bool = True

    def __call__(self, block: Block, frame: Frame, basis: Any, z: Any) -> tuple[Any, Any, Any]:
        xp = namespace(block.X)
        design, weights = frame.scaled(block.X), block.weights / frame.weight_unit
        if basis is not None:
            design = design @ basis
        indicators = (block.labels[:, None] == xp.arange(self.classes)).astype(design.dtype)
        count = (weights > 0).sum(dtype="int32")
        weights = xp.where((block.labels < 0) & (weights > 0), np.nan, weights)
        derivatives = self._binary if self.classes == 2 else self._multinomial
        loss, gradient, hessian = derivatives(design, indicators, weights, z)
        return gradient, hessian, Statistics(loss, weights @ indicators, count)

    def _binary(self, design: Any, indicators: Any, weights: Any, z: Any) -> tuple[Any, Any, Any]:
        # With the rows of the second class negated every label is 0, and p − y never cancels.
        design *= (1 - 2 * indicators[:, 1])[:, None]
        arguments = design, namespace(weights).zeros_like(weights), weights, z[:, 0]
        loss, gradient = kernels.log_loss(*arguments), kernels.d_log_loss(*arguments)[:, None]
        if not self.curved:
            return loss, gradient, None
        return loss, gradient, logistic_hessian(design, weights, z[:, 0])[:, None, :, None]

    def _multinomial(
        self, design: Any, indicators: Any, weights: Any, z: Any
    ) -> tuple[Any, Any, Any]:
        scoring = contrasts(self.classes).astype(design.dtype)
        arguments = design, indicators, weights, z @ scoring
        loss = kernels.cross_entropy(*arguments)
        gradient = kernels.d_cross_entropy(*arguments) @ scoring.T
        if not self.curved:
            return loss, gradient, None
        by_class = softmax_hessian(design, weights, z @ scoring)
        xp = namespace(by_class)
        return (
            loss,
            gradient,
            xp.einsum("akbl,mk,nl->ambn", by_class, scoring, scoring, optimize=True),
        )


def logistic_hessian(design: Any, weights: Any, beta: Any) -> Any:
    """The catalogue's Hessian of the log loss. BLAS halves its cost, given it as a Gram matrix."""
    if namespace(design) is not np:
        return kernels.d2_log_loss(design, weights, beta)
    both = kernels.probability(design, beta) * kernels.probability(design, -beta)
    return kernels.weighted_gram(design, weights * both)


def softmax_hessian(design: Any, weights: Any, B: Any) -> Any:
    """The catalogue's Hessian of softmax regression, weighted, from one symmetric product.

    The block of two classes is −X' diag(w p q) X, and the blocks in a row sum to zero. So
    p (1 − p) is never formed by subtraction.
    """
    xp, (size, classes) = namespace(design), B.shape
    spread = kernels.probabilities(design, B)[:, :, None] * design[:, None, :]
    pairs = kernels.weighted_gram(spread.reshape(len(design), -1), weights)
    pairs = pairs.reshape(classes, size, classes, size).transpose(1, 0, 3, 2)
    same = xp.eye(classes, dtype=bool)[:, None, :]
    return xp.where(same, xp.where(same, 0, pairs).sum(axis=3, keepdims=True), -pairs)
