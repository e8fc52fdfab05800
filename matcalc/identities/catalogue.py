"""Collect the identities that the topic modules state, and search them."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from html import escape
from importlib import import_module

from matcalc.errors import InputError
from matcalc.identities.identity import Identity

TOPICS = {
    "forms": "Linear and quadratic forms",
    "rules": "Product and chain rules",
    "losses": "Regression losses",
    "traces": "Traces",
    "determinants": "Determinants",
    "inverses": "Inverses",
    "norms": "Norms",
    "spectral": "Eigenvalues, factorisations and matrix functions",
    "blocks": "Block matrices",
    "complex_numbers": "Complex variables",
    "activations": "Softmax and elementwise functions",
    "gaussian": "The Gaussian log-density",
    "algebra": "Algebraic identities",
}
"""Each module that states identities, and its title."""


@cache
def by_name() -> dict[str, Identity]:
    """Every identity. The topics are imported on first use, to keep `import matcalc` quick."""
    return {
        value.name: value
        for topic in TOPICS
        for value in vars(import_module(f"matcalc.identities.{topic}")).values()
        if isinstance(value, Identity) and value.topic == topic
    }


class Catalog:
    """Identities in order of topic: iterate, search, or index by name or position."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._identities = {identity.name: identity for identity in identities}

    def search(self, query: str) -> "Catalog":
        """The identities that have every word of `query` in their name, summary or statement."""
        if not isinstance(query, str):
            raise InputError(f'A search needs text, such as "trace inverse", not {query!r}.')
        words = _searchable(query).split()
        return Catalog(i for i in self if all(word in _index_entry(i) for word in words))

    def __len__(self) -> int:
        return len(self._identities)

    def __iter__(self) -> Iterator[Identity]:
        return iter(self._identities.values())

    def __contains__(self, item: object) -> bool:
        return item in self._identities or item in self._identities.values()

    def __getitem__(self, key: int | str) -> Identity:
        if not isinstance(key, str):
            return list(self)[key]
        if key not in self._identities:
            raise KeyError(unknown_name(key, self._identities))
        return self._identities[key]

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._identities)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "No identity matches."

    def _repr_html_(self) -> str:
        rows, topic, left = [], None, 'style="text-align:left"'
        for identity in self:
            if identity.topic != topic:
                topic = identity.topic
                rows.append(f'<tr><th colspan="2" {left}>{TOPICS[topic]}</th></tr>')
            lines = (escape(rf"$\displaystyle {line}$") for line in identity.latex_lines())
            rows.append(
                f"<tr><td {left}><code>{identity.call}</code><br/>{escape(identity.summary)}</td>"
                f"<td {left}>{'<br/>'.join(lines)}</td></tr>"
            )
        return f"<table>{''.join(rows)}</table>" if rows else f"<p>{self!r}</p>"


def catalog(query: str = "") -> Catalog:
    """Every identity, or those that match all the words of `query`. A table in a notebook.

    A word may be part of a formula, as in `catalog("x'Ax")`.
    """
    return Catalog(by_name().values()).search(query)


def unknown_name(name: str, known: Iterable[str]) -> str:
    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
    return f"There is no identity named {name!r}.{hint}"


def _searchable(text: str) -> str:
    """Text in one case, with one spelling for products and transposes."""
    return re.sub(r"[*@]", "", re.sub(r"ᵀ|\^T|\.T\b|[’′]", "'", text)).lower()


@cache
def _index_entry(identity: Identity) -> str:
    fields = (repr(identity), identity.summary, identity.kind, TOPICS[identity.topic])
    return _searchable(" ".join(fields))
