"""How a report shows itself."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import matcalc as mc


def test_pytest_shows_the_whole_diagnosis():
    with pytest.raises(AssertionError, match="Flip its sign"):
        assert mc.check(lambda x: np.sum(np.sin(x)), lambda x: -np.cos(x), [1.0, 2.0])


def test_the_text_lists_the_worst_entries_and_the_reference():
    off = np.array([0, 0, 0, 0, 0.5])
    report = mc.check(lambda x: np.sum(np.asarray(x) ** 2), lambda x: 2 * x + off, np.arange(5))
    assert "[4] claimed 8.5, expected 8" in str(report)
    assert "finite differences" in str(report)


def test_a_name_stays_text_in_a_notebook():
    name = "<script>$a_b$"
    report = mc.check(lambda p: np.sum(p[name] ** 2) + p["c"], lambda p: p, {name: [1.0], "c": 2.0})
    html = report._repr_html_()
    root = ElementTree.fromstring(html)
    assert name in "".join(root.itertext())
    assert {"tex2jax_ignore", "mathjax_ignore"} <= set(root.get("class").split())
    assert not re.search(r"#[0-9a-f]{3}|rgb", html)


def test_the_place_of_a_slip_is_marked():
    report = mc.check("norm(A*x - b)^2", "2*A'*(A*x + b)", wrt="x")
    marks = ElementTree.fromstring(report._repr_html_()).iter("mark")
    assert [mark.text for mark in marks] == ["+", "-"]
    lines = str(report).splitlines()
    (row,) = (k for k, line in enumerate(lines) if line.startswith("  claim:"))
    assert lines[row + 1].index("^") == lines[row].index("+")
