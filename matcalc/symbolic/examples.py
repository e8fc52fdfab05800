"""Read a call such as `grad(loss, "w", w, X, y)`: a JAX function, and example arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from matcalc.errors import InputError
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading.jaxprs.from_function import from_function


class Request(NamedTuple):
    """The arguments of a derivative, as they would be given for a formula."""

    f: Formula | str
    wrt: Any
    declarations: dict[str, Any]


def request(
    f: Formula | str | Callable[..., Any],
    wrt: Any,
    examples: Sequence[Any],
    keywords: Mapping[str, Any],
    takes_several: bool = False,
) -> Request:
    """Read `f` if it is a function. If `wrt` names nothing, it is the first example."""
    if isinstance(f, Formula | str) or not callable(f):
        if examples:
            raise InputError(
                "Only a function takes example arguments. A formula takes declarations by name, "
                'as in x="vector(n)".'
            )
        return Request(f, wrt, dict(keywords))
    keywords = dict(keywords)
    if not _is_names(wrt):
        examples, wrt = (wrt, *examples), keywords.pop("wrt", 0)
    if not examples and not keywords:
        raise InputError('A function needs example arguments, as in grad(loss, "w", w, X, y).')
    formula = from_function(f, *examples, **keywords)
    names = wrt if isinstance(wrt, list | tuple) else [wrt]
    found = [name for each in names for name in _symbols_in(each, formula)]
    if len(found) > 1 and not takes_several:
        raise InputError(f"Name one array to differentiate by, of {', '.join(found)}.")
    is_one = len(found) == 1 and not (takes_several and names is wrt)
    return Request(formula, found[0] if is_one else found, {})


def _symbols_in(wrt: Any, formula: Formula) -> Sequence[str]:
    """The symbols meant by `wrt`, which is a symbol's name, or a parameter's name or position."""
    assert formula.complete
    parameters = formula.complete.parameters
    if type(wrt) is int and 0 <= wrt < len(parameters):
        wrt = list(parameters)[wrt]
    if not isinstance(wrt, str):
        raise InputError(f"wrt={wrt!r} is none of the parameters, {', '.join(parameters)}.")
    if found := parameters.get(wrt, [wrt]):
        return found
    raise InputError(f"{wrt} holds no float and no real array, so nothing is derived by it.")


def _is_names(wrt: Any) -> bool:
    items = wrt if isinstance(wrt, list | tuple) else [wrt]
    return bool(items) and all(isinstance(item, str) for item in items)
