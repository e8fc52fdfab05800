"""Hooks for MkDocs: typeset mathematics as MathML, and list the table's functions."""

import re

from latex2mathml.converter import convert

from matcalc.symbolic.functions import FUNCTIONS

# GitHub shows both of these forms too.
INLINE = re.compile(r"\$`([^`]+)`\$")
DISPLAY = re.compile(r"^\$\$(.+?)\$\$$", re.MULTILINE | re.DOTALL)
MARKDOWN_SIGNS = re.compile(r"[|*_`\\\[\]]")


def on_page_markdown(markdown: str, **context: object) -> str:
    markdown = markdown.replace("<!-- functions -->", _function_table())
    markdown = INLINE.sub(lambda match: _mathml(match[1], "inline"), markdown)
    return DISPLAY.sub(lambda match: _mathml(match[1], "block"), markdown)


def _mathml(latex: str, display: str) -> str:
    mathml = convert(latex, display=display)
    if unknown := re.search(r"\\[A-Za-z]+", mathml):
        raise ValueError(f"{unknown[0]} cannot be typeset, in {latex}")
    return MARKDOWN_SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", mathml)


def _function_table() -> str:
    names = sorted(name for name, function in FUNCTIONS.items() if function.is_named)
    rows = (f"| `{name}` | {FUNCTIONS[name].summary.replace('|', '&#124;')} |" for name in names)
    return "\n".join(["| Function | Meaning |", "|---|---|", *rows])
