"""The code in the README, the manual and the docstrings runs, and prints exactly what they show."""

import doctest
import importlib
import io
import re
import runpy
import sys
from pathlib import Path

import pytest

import matcalc as mc

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
COMPILES_FITS = ("regression.md", "scale.md")
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PRINTED = re.compile(r"print\(.*\)  # (.*)")
SOURCES = sorted((ROOT / "matcalc").rglob("*.py"))
WITH_EXAMPLES = [path for path in SOURCES if ">>> " in path.read_text(encoding="utf-8")]


def printed_by_line(code, namespace):
    """Run code, and give what each of its calls of print wrote, with the number of its line."""
    outputs = []

    def recording_print(*values):
        print(*values, file=(text := io.StringIO()))
        outputs.append((sys._getframe(1).f_lineno, text.getvalue()))

    namespace["print"] = recording_print
    exec(code, namespace)
    return outputs


def mismatches(page_text):
    """Each output that a page shows, in a comment or a text block, but its code does not give."""
    namespace = {}
    for code, shown in BLOCK.findall(page_text):
        outputs = printed_by_line(code, namespace)
        if shown and shown != (whole := "".join(text for _, text in outputs)):
            yield shown, whole
        for number, line in enumerate(code.splitlines(), 1):
            found = "".join(text for place, text in outputs if place == number).removesuffix("\n")
            if (comment := PRINTED.search(line)) and comment[1] != found:
                yield comment[1], found


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=[pytest.mark.slow] * (p.name in COMPILES_FITS)) for p in PAGES],
    ids=lambda page: page.name,
)
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(mismatches(page.read_text(encoding="utf-8"))) == []


def test_a_part_of_the_output_is_no_match():
    assert list(mismatches("```python\nprint(12)  # 1\n```\n")) == [("1", "12")]


@pytest.mark.parametrize("source", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(source):
    name = ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    results = doctest.testmod(importlib.import_module(name), extraglobs={"mc": mc})
    assert results.attempted and not results.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_the_quickstart_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "d_quadratic_form" in out and "wrong" not in out
    assert "5.60296" in out  # The coefficient of BMI, as LAPACK has it.
