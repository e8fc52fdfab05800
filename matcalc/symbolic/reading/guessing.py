"""Settle what undeclared names are by their use: x_i is a row in w'x_i, and an entry in log x_i.

Each open question has a first option. If the text then fails to fit, or fits only in a way that no
one would write, the nearest readings are tried, and the least doubtful one is taken.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Question, Scope

_MOST_READINGS = 120
_MOST_CHARACTERS = 40_000  # Of all readings together, so that a long text is not read 120 times.
# In units of one doubt. Where two readings remove a doubt, these prefer a row x_i to a scalar w,
# that to a scalar W, and a scalar result to an array.
_PRICE, _PRICE_OF_A_LETTER, _PRICE_OF_A_CAPITAL, _PRICE_OF_AN_ARRAY_RESULT = 0.1, 0.15, 0.6, 0.09
_PRICE_OF_FAILING = 1000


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
            if frozenset(choices.items()) not in tried and _price(choices) < best[0]:
                tried.add(frozenset(choices.items()))
                other = attempt(choices)
                heapq.heappush(queue, entry := (_score(other), next(order), other))
                best = min(best, entry) if _is_allowed(other) else best
    return best[2]


def _has_indices_or_functions(attempt: Attempt) -> bool:
    return any(kind in ("indexed", "function") for kind, *_ in attempt.scope.questions)


def _neighbours(attempt: Attempt) -> Iterable[dict[Question, int]]:
    scope = attempt.scope
    is_free = _has_indices_or_functions(attempt)
    addends = _only_added(attempt) if not is_free and _doubts(attempt) else set()
    for question in scope.questions:
        is_open = is_free or question[0] != "letter" or question[1] in addends
        if is_open and question not in scope.choices:
            yield from ({**scope.choices, question: k} for k in range(1, scope.questions[question]))


def _is_allowed(attempt: Attempt) -> bool:
    """In plain matrix notation, only a letter that is just added to others may be a scalar."""
    letters = {name for kind, name, _ in attempt.scope.choices if kind == "letter"}
    return _has_indices_or_functions(attempt) or letters <= _only_added(attempt)


def _parts(attempt: Attempt) -> list[Node]:
    built = [part for reader in attempt.readers for part in reader.parts]
    return list(walk(Node("results", tuple(built))))[:-1]


def _only_added(attempt: Attempt) -> set[str]:
    users = defaultdict(set)
    for node in _parts(attempt):
        for arg in (arg for arg in node.args if arg.op == "symbol"):
            users[arg.detail.name].add(node.op)
    return {name for name, ops in users.items() if ops <= {"add", "sub", "neg"}}


def _doubts(attempt: Attempt) -> int:
    """Count what fits but is unlikely: a number from arrays added to an array, or W*(a number)."""
    from_arrays: set[Node] = set()
    doubts = sum(reader.doubts for reader in attempt.readers)
    for node in _parts(attempt):
        if node.op in ("call", "call_on_entries") or any(
            x.ndim or x in from_arrays for x in node.args
        ):
            from_arrays.add(node)
        scalars = [arg for arg in node.args if not arg.ndim and arg in from_arrays]
        if node.ndim and scalars and node.op in ("add", "sub"):
            doubts += 1
        elif node.ndim and node.op == "mul" and node.args[1] in scalars:
            doubts += node.args[1].op in ("pick", "call", "call_on_entries")
    return doubts


def _price(choices: Mapping[Question, int]) -> float:
    total = 0.0
    for kind, name, *_ in choices:
        is_capital = name[0].isupper()
        total += (
            _PRICE
            if kind != "letter"
            else _PRICE_OF_A_CAPITAL
            if is_capital
            else _PRICE_OF_A_LETTER
        )
    return total


def _score(attempt: Attempt) -> float:
    score = _doubts(attempt) + _price(attempt.scope.choices)
    if isinstance(attempt.outcome, FormulaError):
        progress = sum(len(reader.parts) for reader in attempt.readers)
        return score + _PRICE_OF_FAILING * (1 + 1 / (1 + progress))
    is_array = attempt.outcome[0].ndim and _has_indices_or_functions(attempt)
    return score + _PRICE_OF_AN_ARRAY_RESULT * bool(is_array)
