"""Settle what undeclared names are by their use: x_i is a row in w'x_i, and an entry in log x_i.

Each guess of the `Scope` is a question whose first option is the convention. If the text then has a
shape error or an unlikely construct, a best-first search changes one answer at a time, and takes
the reading with the lowest score.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Question, Scope

_MOST_READINGS = 120
_MOST_CHARACTERS = 40_000  # Of all readings together, so that a long text is not read 120 times.
# Penalties for departing from convention. One unlikely construct costs 1, and the cheapest way to
# remove it wins: x_i as a row, then w as a scalar, then W as a scalar.
_OTHER_OPTION = 0.1
_SCALAR_LETTER = 0.15
_SCALAR_CAPITAL = 0.6
_ARRAY_RESULT = 0.09  # It breaks ties, and never by itself turns an entry x_i into a row.
_ARRAY_RESULT_WITH_NUMBERED_NAME = 0.12  # But it turns the x_1 of x_1*(a'*x) into an entry.
_FAILURE = 1000


class Attempt(NamedTuple):
    """One reading of the texts: its expressions, or the error that stopped it."""

    scope: Scope
    readers: Sequence[Reader]
    outcome: list[Node] | FormulaError


def best_reading(attempt: Callable[[Mapping[Question, int]], Attempt], length: int) -> Attempt:
    """The best of the readings near the conventional one, for texts of `length` characters."""
    first = attempt({})
    if not first.scope.questions or not (score := _score(first)):
        return first
    order = count(1)
    best, queue = (score, 0, first), [(score, 0, first)]
    tried: set[frozenset] = {frozenset()}
    while queue and len(tried) < min(_MOST_READINGS, _MOST_CHARACTERS / (length + 1)):
        for choices in _neighbours(heapq.heappop(queue)[2]):
            if frozenset(choices.items()) not in tried and _penalty(choices) < best[0]:
                tried.add(frozenset(choices.items()))
                other = attempt(choices)
                heapq.heappush(queue, entry := (_score(other), next(order), other))
                best = min(best, entry) if _is_allowed(other) else best
    return best[2]


def _has_indices_or_functions(attempt: Attempt) -> bool:
    return any(kind in ("indexed", "function") for kind, *_ in attempt.scope.questions)


def _neighbours(attempt: Attempt) -> Iterable[dict[Question, int]]:
    """The choices that depart from convention in one more answer than this attempt's."""
    scope = attempt.scope
    any_letter_may_change = _has_indices_or_functions(attempt)
    letters: set[str] = set()
    if not any_letter_may_change and _unlikely_constructs(attempt):
        letters = _may_be_scalars(attempt)
    elif isinstance(attempt.outcome, ShapeError):
        letters = letters.union(*(reader.likely_scalars for reader in attempt.readers))
    for question in scope.questions:
        is_open = any_letter_may_change or question[0] != "letter" or question[1] in letters
        if is_open and question not in scope.choices:
            yield from ({**scope.choices, question: k} for k in range(1, scope.questions[question]))


def _is_allowed(attempt: Attempt) -> bool:
    """In plain matrix notation, a letter is a scalar only where `_may_be_scalars` allows."""
    letters = {name for kind, name, _ in attempt.scope.choices if kind == "letter"}
    return _has_indices_or_functions(attempt) or letters <= _may_be_scalars(attempt)


def _parts(attempt: Attempt) -> list[Node]:
    built = [part for reader in attempt.readers for part in reader.parts]
    return list(walk(Node("results", tuple(built))))[:-1]


def _may_be_scalars(attempt: Attempt) -> set[str]:
    """The letters that are only added to others, or stand where a scalar is usual."""
    users = defaultdict(set)
    for node in _parts(attempt):
        for arg in (arg for arg in node.args if arg.op == "symbol"):
            users[arg.detail.name].add(node.op)
    addends = {name for name, ops in users.items() if ops <= {"add", "sub", "neg"}}
    return addends.union(*(reader.likely_scalars for reader in attempt.readers))


def _unlikely_constructs(attempt: Attempt) -> int:
    """Count what is valid but suggests a wrong guess, such as w'*x + b with a vector b."""
    from_arrays: set[Node] = set()  # The values that are computed from an array or a function.
    doubts = sum(reader.doubts for reader in attempt.readers)
    undeclared = [x for x in attempt.scope.symbols() if x.name not in attempt.scope.declared]
    doubts += any(found.name == "Sigma" and len(found.shape) == 1 for found in undeclared)
    doubts += any(found.shape == (1, 1) for found in undeclared)  # As in [A, b; b', c].
    for node in _parts(attempt):
        if node.op in ("call", "call_on_entries") or any(
            x.ndim or x in from_arrays for x in node.args
        ):
            from_arrays.add(node)
        scalars = [arg for arg in node.args if not arg.ndim and arg in from_arrays]
        if node.ndim and scalars and node.op in ("add", "sub"):  # As in w'x + b.
            doubts += 1
        elif node.ndim and node.op == "mul" and node.args[1] in scalars:  # As in W x_i.
            doubts += node.args[1].op in ("pick", "call", "call_on_entries")
        elif node.op == "mul" and node.args[0] in scalars and _is_log_of_letter(node.args[1]):
            doubts += 1  # As in Σᵢ xᵢ log p.
        elif node.op == "mul" and _is_entry_of_capital(node.args[0]):  # As in A_k x or X_i β.
            doubts += node.ndim or _was_made_scalar(node.args[1], attempt)
    return doubts


def _is_entry_of_capital(node: Node) -> bool:
    array = node.args[0] if node.op == "pick" else node
    is_vector = array.op == "symbol" and array.ndim == 1
    return is_vector and not node.ndim and array.detail.name[0].isupper()


def _is_log_of_letter(node: Node) -> bool:
    return node.op == "log" and node.ndim == 1 and node.args[0].op == "symbol"


def _was_made_scalar(node: Node, attempt: Attempt) -> bool:
    return node.op == "symbol" and ("letter", node.detail.name, 0) in attempt.scope.choices


def _penalty(choices: Mapping[Question, int]) -> float:
    letters = [name for kind, name, _ in choices if kind == "letter"]
    scalars = sum(_SCALAR_CAPITAL if name[0].isupper() else _SCALAR_LETTER for name in letters)
    return scalars + _OTHER_OPTION * (len(choices) - len(letters))


def _score(attempt: Attempt) -> float:
    """How doubtful a reading is. Of two that fail, the one that got further scores lower."""
    score = _unlikely_constructs(attempt) + _penalty(attempt.scope.choices)
    if isinstance(attempt.outcome, FormulaError):
        progress = sum(len(reader.parts) for reader in attempt.readers)
        return score + _FAILURE * (1 + 1 / (1 + progress))
    if not attempt.outcome[0].ndim:
        return score
    if any(kind == "entry" for kind, *_ in attempt.scope.questions):
        return score + _ARRAY_RESULT_WITH_NUMBERED_NAME
    return score + _ARRAY_RESULT * _has_indices_or_functions(attempt)
