"""`check` and `equivalent`: read a call, and send it to the route for callables or formulas."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, Literal

import numpy as np

from matcalc.checking.arguments import Selection, items
from matcalc.checking.kinds import EQUATION, KINDS
from matcalc.checking.points.drawing import plain_values, size_choices
from matcalc.checking.questions.claims import check_formula, compare_formulas, parameters_among
from matcalc.checking.questions.functions import check_functions
from matcalc.checking.questions.jax_formulas import claim_about
from matcalc.checking.questions.options import FormulaSide, Options
from matcalc.checking.report import Report
from matcalc.checking.subjects.inspection import parameter_names
from matcalc.errors import InputError
from matcalc.symbolic.expression.nodes import names_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading import read

_LEAST_BUDGET = 10


def check(
    f: Callable | Formula | str,
    claimed: Callable | Formula | str | Literal[True] | None = None,
    /,
    *args: Any,
    wrt: Selection | Formula | None = None,
    kind: str | None = None,
    pin: Selection | Mapping[str, Any] = (),
    symmetric: Selection = (),
    seed: int = 0,
    budget: int | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> Report:
    """Check a derivative, and name the mistake if it is wrong. There is no tolerance to tune.

    The comparison runs in float64, at the example and at generic points around it, within error
    bars that are measured. The functions get copies of arrays, and other objects as they are.
    No setting is changed, and the last call of `f` is at the example.

    Args:
        f: A function in NumPy, JAX or PyTorch, or a formula, or a formula's text.
        claimed: The derivative, in any of those forms. A function takes the arguments of `f`.
            True says that `f` returns its value and its derivative. None checks what JAX or
            PyTorch computes for `f`, through any custom rules, by every argument.
        args: An example of the arguments, which may be pytrees or dataclasses. Formulas need none.
        wrt: The variable: a position or a name, or several of them, or a formula's symbol. By
            default the first argument, or those that the claim returns a dict or tuple for, or a
            formula's only symbol.
        kind: "gradient", "jacobian", "entrywise", "hessian", "vjp", "jvp" or "hvp". By default
            whichever of the first three the shapes fit. For the last three, `claimed` takes the
            vector after the arguments of `f`, or in a formula as one more symbol.
        pin: The arguments that must not move, named as for `wrt`. For formulas, a dict of values.
        symmetric: The arguments that must stay symmetric. A formula declares that.
        seed: Chooses the points, so that a report can be repeated.
        budget: The most calls of a function `f` to make. The report says what that left out.
        progress: Whether to count the calls on standard error. By default, after five seconds.
        keywords: For functions, keyword arguments of `f`, which `claimed` gets if it takes them.
            For formulas, the kinds and sizes of the symbols, as for `parse`.

    Returns:
        A `Report`, which is true only if its verdict is "right".

    Examples:
        >>> check("x'Ax", "2Ax", wrt="x").mistake
        'symmetry'
    """
    if kind is not None and not (isinstance(kind, str) and kind in KINDS):
        raise InputError(f"kind={kind!r} is unknown. Use one of {', '.join(map(repr, KINDS))}.")
    for name, side in (("f", f), ("claimed", f if claimed is None or claimed is True else claimed)):
        if not (callable(side) or isinstance(side, str)):
            raise InputError(
                f"{name} must be a function or a formula, not a value of type "
                f"{type(side).__name__}. The call is check(f, claimed, *args)."
            )
    limit = math.inf if budget is None else _whole_number("budget", budget, _LEAST_BUDGET)
    progress = None if progress is None else bool(progress)
    seed = _whole_number("seed", seed, 0)
    options = Options(wrt, KINDS.get(kind or ""), pin, symmetric, seed, limit, progress)
    if isinstance(f, Formula | str):
        if claimed is None or claimed is True:
            raise InputError("A formula needs a claim to check. To derive one, use grad.")
        if not args:
            return check_formula(f, claimed, options, keywords)
        if isinstance(claimed, Formula | str):
            raise InputError(
                "Two formulas take no example, since values are drawn for them. Name the variable "
                'as wrt="x", and fix values with pin={"A": A}.'
            )
        formula, keywords = read(f, keywords), {}
        names = parameters_among(claimed, formula)[: len(args)]
        f, options = _as_function(FormulaSide(formula, tuple(names), is_claim=False), options)
    elif isinstance(claimed, Formula | str):
        formula, keywords = claim_about(f, claimed, args, keywords), {}
        names = parameter_names(f)
        args = args or _drawn_example(formula, names, seed)
        names = names[: len(args)]
        if options.kind and options.kind.takes_vector:
            names += _missing_symbols(formula, names)[:1] or ["v"]
        claimed, options = _as_function(FormulaSide(formula, tuple(names), is_claim=True), options)
    if isinstance(pin, Mapping):
        raise InputError("With an example, pin takes positions or names of arguments, not values.")
    report = check_functions(f, claimed, args, keywords, replace(options, wrt=_as_selection(wrt)))
    if report.repair is None:
        return report
    rows = ("claim", str(formula)), ("mended", str(report.repair))
    repair = replace(report.repair, complete=formula.complete)
    return replace(report, repair=repair, details=(*rows, *report.details))


def equivalent(
    left: Formula | str,
    right: Formula | str,
    /,
    *,
    pin: Mapping[str, Any] | None = None,
    seed: int = 0,
    **declarations: str | Formula,
) -> Report:
    """Check that two formulas are equal wherever both are defined, or give a counterexample.

    Values are drawn with unequal sizes and with no symmetry that was not declared. `pin` fixes
    the values of some symbols, and `declarations` are as for `parse`.

    Examples:
        >>> bool(equivalent("(A*B)'", "B'*A'"))
        True
    """
    options = Options(None, EQUATION, pin or {}, seed=_whole_number("seed", seed, 0))
    return compare_formulas(left, right, options, declarations)


def _whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer from {least} up, not {value!r}.")
    return int(value)


def _as_selection(wrt: Any) -> Any:
    """`wrt` with symbols as their names, and NumPy's integers as Python's."""
    if type(wrt) in (list, tuple, set):
        return type(wrt)(map(_as_selection, wrt))
    if isinstance(wrt, np.integer):
        return int(wrt)
    return str(wrt) if isinstance(wrt, Formula) else wrt


def _as_function(side: FormulaSide, options: Options) -> tuple[Callable, Options]:
    """Wrap a formula as a function, so that it can be compared with a Python function.

    The options that are returned also keep the formula's symmetric symbols symmetric.
    """
    formula, names, _ = side
    if missing := _missing_symbols(formula, names):
        raise InputError(
            f"The formula needs {', '.join(missing)}, but the example gives "
            f"{', '.join(names) or 'no named arguments'}. Name the function's parameters after "
            'the symbols. A size such as n comes from a declaration, as in x="vector(n)".'
        )

    taken = {*formula.symbols, *(formula.complete.parameters if formula.complete else ())}

    def function(*values: Any) -> Any:
        pairs = zip(names, values, strict=False)
        return formula.literal(**{name: v for name, v in pairs if name in taken})

    function.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
    )
    declared = [symbol.name for symbol in formula.declared if symbol.symmetric]
    symmetric = [*items(options.symmetric), *declared]
    return function, replace(options, symmetric=symmetric, formula=side)


def _missing_symbols(formula: Formula, names: Sequence[str]) -> list[str]:
    """The formula's symbols that get no value from arguments with these names."""
    known = {*names}
    if own := formula.complete:
        known |= {*own.bound, *(x for name in names for x in own.parameters.get(name, ()))}
    return [name for name in formula.symbols if name not in known]


def _drawn_example(formula: Formula, names: Sequence[str], seed: int) -> tuple:
    """Random example arguments for a function; none unless every parameter names a symbol."""
    if not set(names) <= set(formula.symbols):
        return ()
    symbols, rng = [formula.symbols[name] for name in names], np.random.default_rng(seed)
    sizes = next(size_choices(sorted(names_in(*(symbol.shape for symbol in symbols))), rng))
    return plain_values(symbols, sizes, rng)
