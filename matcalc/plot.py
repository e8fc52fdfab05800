"""Pictures of losses, fits and checks. Each draws on `ax`, or a new Axes, and returns it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from matcalc import linalg
from matcalc.arrays import as_real, host_precision
from matcalc.checking import Report
from matcalc.errors import InputError, missing_extra
from matcalc.optimize import Result
from matcalc.optimize.minimization import find_minimum
from matcalc.regression.data.tables import read_table
from matcalc.symbolic.derivatives import hessian
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import parse

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise missing_extra("matcalc.plot", "Matplotlib", "plot") from error

__all__ = [
    "coefficient_path",
    "contours",
    "convergence",
    "decision_boundary",
    "residuals",
    "unit_balls",
    "wrong_entries",
]

_GRID = 201
_MOST_LEGEND_ENTRIES = 12
_GREY = "0.55"  # Legible on light and dark backgrounds.


def contours(
    f: Formula | str,
    wrt: Formula | str,
    /,
    *,
    path: Result | Any = None,
    ax: Axes | None = None,
    **values: Any,
) -> Axes:
    """The contours of a loss of two variables, its principal axes, and a path of descent.

    `values` are as for `minimize`. `path` is a result of `minimize` or an array of points. The view
    covers the minimum and the path. With no path, it covers the value given for `wrt` instead.
    """
    values = {canonical_name(key): np.asarray(as_real(v, key), float) for key, v in values.items()}
    scalars = {key: "scalar" for key, value in values.items() if not value.ndim}
    formula = parse(f, **scalars) if isinstance(f, str) else f
    name = formula.symbol(wrt).name
    start = values.pop(name, np.zeros(2))
    steps = path.iterates if isinstance(path, Result) else [start] if path is None else path
    points = np.asarray(as_real([] if steps is None else steps, "path"), float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise InputError(f"Contours need a vector {name} of two entries, and a path of such.")
    best = find_minimum(formula, name, "newton", 100, {}, values | {name: points[-1]})
    seen = np.vstack([points, best.x]) if best.converged else points
    centre = best.x if best.converged else (seen.min(0) + seen.max(0)) / 2
    reach = 1.15 * (abs(seen - centre).max() or max(1.0, abs(centre).max()))
    grid = _grid(centre - reach, centre + reach)
    with host_precision():
        heights = np.array(jax.vmap(lambda x: formula(**{name: x}, **values))(grid.reshape(-1, 2)))

    ax = _axes(ax)
    heights = np.ma.masked_invalid(heights.reshape(grid.shape[:2]))
    # Levels that grow as squares space a quadratic's contours evenly.
    low, high = heights.min(), np.quantile(heights.compressed(), 0.85)
    levels = np.unique(low + (high - low) * np.linspace(0.06, 1, 11) ** 2)
    ax.contour(
        *grid.transpose(2, 0, 1), heights, levels, colors=_GREY, linewidths=0.8, linestyles="-"
    )
    if best.converged:
        curvature = hessian(formula, name)(**{name: best.x}, **values)
        for k, direction in enumerate(linalg.level_set(curvature).axes.T):
            label = None if k else "principal axes"
            ax.axline(best.x, best.x + reach * direction, color="C0", lw=1, ls="--", label=label)
        ax.plot(*best.x, "*", color="C0", markersize=12, zorder=3, label="minimum")
    if path is not None:
        ax.plot(*points.T, ".-", color="C1", linewidth=1, label=f"{len(points) - 1} steps")
    ax.set(xlabel=f"{name}[0]", ylabel=f"{name}[1]", aspect="equal")
    ax.set(xlim=grid[0, [0, -1], 0], ylim=grid[[0, -1], 0, 1])
    return _with_legend(ax)


def convergence(run: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """How far above its least value the objective was at each step, on a logarithmic scale.

    `run` is a result of `minimize`, or a fit by `method="gd"`.
    """
    if getattr(run, "history", None) is None:
        raise InputError("This has no history. Pass a result of minimize, or a fit by method='gd'.")
    history = np.asarray(run.history, float)
    gaps = history - np.nanmin(history)
    gaps = np.maximum(gaps, min(gaps[gaps > 0], default=1))  # Zero has no place on this scale.
    ax = _axes(ax)
    ax.semilogy(gaps, ".-" if len(gaps) < 50 else "-", label=label and _escaped(label))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel="objective above its least value")
    return _with_legend(ax)


def residuals(fit: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A fit of one target and its residuals, against X's only column or else the prediction."""
    if fit.coef.ndim != 1:
        raise InputError(f"A fit of one target is needed, and this has {len(fit.coef)}.")
    errors, fitted = np.ravel(fit.residuals(X, y)), np.ravel(fit.predict(X))
    columns, names = _columns(fit, X)
    along, name = (columns[:, 0], names[0]) if len(names) == 1 else (fitted, "prediction")
    ax, order = _axes(ax), along.argsort()
    ax.vlines(along, fitted, fitted + errors, color=_GREY, linewidth=0.7, label="residuals")
    ax.plot(along, fitted + errors, "o", color="C0", markersize=4, label="data")
    ax.plot(along[order], fitted[order], color="C1", label="fit")
    ax.set(xlabel=name, ylabel=_escaped(getattr(y, "name", None) or "y"))
    return _with_legend(ax)


def coefficient_path(path: Any, *, ax: Axes | None = None) -> Axes:
    """Each coefficient along a `ridge_path` or `lasso_path`, and any leave-one-out choice."""
    if np.ndim(getattr(path, "coefs", 0)) != 2:
        raise InputError("A result of ridge_path or lasso_path, for one target, is needed.")
    order = np.argsort(path.alphas)
    alphas, coefs = np.asarray(path.alphas)[order], np.asarray(path.coefs)[order]
    ax, names = _axes(ax), _names(path, coefs.shape[1])
    ax.axhline(0, color=_GREY, linewidth=0.6)
    labelled = np.argsort(-abs(coefs).max(0))[:_MOST_LEGEND_ENTRIES]
    for k, name in enumerate(names):
        style = {"label": name} if k in labelled else {"color": _GREY, "linewidth": 0.6}
        ax.semilogx(alphas, coefs[:, k], **style)
    if hasattr(path, "loo_errors"):
        ax.axvline(float(path.alpha), color=_GREY, linestyle="--", label="leave-one-out")
    ax.set(xlabel="alpha", ylabel="coefficient")
    return _with_legend(ax, ncols=1 + (len(names) > 6))


def unit_balls(ps: Sequence[float] = (1, 2, 4, np.inf), *, ax: Axes | None = None) -> Axes:
    """The points of the plane whose p-norm is one, for each p."""
    angles = np.linspace(0, 2 * np.pi, 361)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    balls = {p: np.array([x / linalg.norm(x, p) for x in circle]) for p in np.ravel(ps).tolist()}
    ax = _axes(ax)
    for p, ball in balls.items():
        ax.plot(*ball.T, label=f"p = {p:g}".replace("inf", "∞"))
    ax.set(aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return _with_legend(ax, loc="center")


def decision_boundary(
    fit: Any, X: Any, y: Any = None, *, label: str = "boundary", ax: Axes | None = None
) -> Axes:
    """The decision boundary of a classifier with two features, over the range of X.

    With the labels `y`, the rows are drawn too. Leave them out to add a second fit's boundary.
    """
    columns, names = _columns(fit, X)
    if len(names) != 2 or not hasattr(fit, "classes"):
        raise InputError("A fit by logistic or lda, on two columns, is needed.")
    margin = 0.05 * np.where(np.ptp(columns, axis=0) > 0, np.ptp(columns, axis=0), 1)
    grid = _grid(columns.min(0) - margin, columns.max(0) + margin)
    scores = np.asarray(fit.predict_log_proba(grid.reshape(-1, 2))).reshape(_GRID, _GRID, -1)
    ax = _axes(ax)
    for k, value in enumerate(fit.classes if y is not None else ()):
        rows = columns[np.asarray(y).ravel() == value]
        ax.scatter(rows[:, 0], rows[:, 1], s=12, color=f"C{k}", alpha=0.7, label=_escaped(value))
    style, colour = ("-", "--", ":", "-.")[len(ax.lines) % 4], pyplot.rcParams["text.color"]
    # Each class's region ends where its lead over the best of the others is zero.
    for k in range(len(fit.classes) - 1):
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)
        if lead.min() < 0 < lead.max():
            ax.contour(*grid.transpose(2, 0, 1), lead, [0], colors=colour, linestyles=style)
    ax.plot([], [], color=colour, linestyle=style, label=_escaped(label))
    ax.set(xlabel=names[0], ylabel=names[1])
    return _with_legend(ax)


def wrong_entries(report: Report, *, ax: Axes | None = None) -> Axes:
    """A map of the entries that a failed check found wrong, coloured by claimed − expected."""
    if report.mask is None or report.claimed is None or report.expected is None:
        raise InputError(f"This report has no wrong entries to show. It says: {report!r}")
    with np.errstate(invalid="ignore"):
        gaps = np.ma.masked_where(~report.mask, report.claimed - report.expected)
    gaps = abs(gaps) if np.iscomplexobj(gaps) else gaps
    rows = int(np.prod(gaps.shape[: gaps.ndim // 2]))
    gaps = gaps.reshape(rows, -1)
    finite = np.ma.masked_invalid(gaps)
    largest = abs(finite).max() if finite.count() else 1.0
    ax = _axes(ax)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    colours = pyplot.get_cmap("coolwarm").with_extremes(bad=(0, 0, 0, 0))
    # The middle of this colour map is grey, not white, so even tiny errors stay visible.
    image = ax.imshow(finite, cmap=colours, vmin=-largest, vmax=largest, **style)
    broken = np.ma.masked_equal(~np.ma.getmaskarray(gaps) & np.ma.getmaskarray(finite), False)
    ax.imshow(broken, cmap=ListedColormap(["darkviolet"]), **style)
    label = "|claimed − expected|" if np.iscomplexobj(report.claimed) else "claimed − expected"
    ax.figure.colorbar(image, ax=ax, label=label)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    where = f"{_escaped(report.leaf)}: " if report.leaf else ""
    note = f", {broken.count()} not finite (violet)" if broken.count() else ""
    ax.set(title=f"{where}{gaps.count():,} of {gaps.size:,} entries wrong{note}")
    if rows > 1:
        ax.set(xlabel="column", ylabel="row")
    else:
        ax.set(xlabel="entry", yticks=[])
    return ax


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _with_legend(ax: Axes, **placement: Any) -> Axes:
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small", **placement)
    return ax


def _escaped(text: object) -> str:
    """Escape a label: to Matplotlib, $ starts mathematics and a leading _ hides a legend entry."""
    plain = str(text).replace("$", r"\$")
    return " " + plain if plain.startswith("_") else plain


def _grid(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), axis=-1)


def _names(fit: Any, count: int) -> list[str]:
    return [_escaped(name) for name in fit.names or (f"x{k}" for k in range(count))]


def _columns(fit: Any, X: Any) -> tuple[np.ndarray, list[str]]:
    """X as an array in the fit's order of columns, and their names."""
    columns = np.asarray(read_table(X, "X", fit.names)[0], float)
    columns = columns.reshape(len(columns), -1)
    return columns, _names(fit, columns.shape[1])
