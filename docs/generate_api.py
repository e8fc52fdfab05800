"""Write api.md from the docstrings. Run `python docs/generate_api.py` after changing one."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import matcalc as mc
from matcalc import errors, identities, jax, linalg, plot, sklearn

PAGE = Path(__file__).with_name("api.md")
PARTS = {
    "symbolic": "Formulas",
    "checking": "Checking",
    "optimize": "Minimising",
    "regression": "Regression",
}


def page() -> str:
    lines = ["# API reference", "Generated from the docstrings by `python docs/generate_api.py`."]
    for part, title in PARTS.items():
        members = {n: v for n, v in _public(mc).items() if v.__module__.split(".")[1] == part}
        lines += _section(title, "mc", members)
    for module in (jax, identities, linalg, plot, sklearn, errors):
        lines += _section(f"`{module.__name__}`", module.__name__.split(".")[1], _public(module))
    return "\n\n".join(lines) + "\n"


def _public(module: ModuleType) -> dict[str, Any]:
    classes = [name for name, value in vars(module).items() if inspect.isclass(value)]
    members = {name: getattr(module, name) for name in getattr(module, "__all__", classes)}
    return {name: value for name, value in members.items() if _is_ours(value)}


def _is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("matcalc.") and bool(value.__doc__)


def _section(title: str, prefix: str, members: dict[str, Any]) -> Iterator[str]:
    """Members with one line of documentation make a list; the others get a heading."""
    yield f"## {title}"
    brief, long = [], []
    for name, value in sorted(members.items(), key=lambda item: item[0][0].isupper()):
        call, text = f"`{prefix}.{name}{_parameters(value)}`", inspect.cleandoc(value.__doc__)
        methods = list(_methods(value)) if inspect.isclass(value) else []
        if "\n" in text or methods:
            long += [f"### {call}", _markdown(text), *(["\n".join(methods)] if methods else [])]
        else:
            brief.append(f"- {call}: {text}")
    yield from ["\n".join(brief)] * bool(brief) + long


def _methods(cls: type) -> Iterator[str]:
    for name, member in inspect.getmembers_static(cls):
        function = getattr(member, "fget", None) or getattr(member, "func", None) or member
        if not name.startswith("_") and inspect.isfunction(function) and _is_ours(function):
            call = re.sub(r"self(, /)?(, )?", "", _parameters(function)) * (function is member)
            yield f"- `{name}{call}`: {' '.join(inspect.cleandoc(function.__doc__).split())}"


def _parameters(value: Any) -> str:
    """The signature without annotations. A class that only the package builds has none."""
    if inspect.isclass(value) and not (hasattr(value, "update") or hasattr(value, "fit")):
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def _markdown(text: str) -> str:
    text = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text)
    return re.sub(r"(?ms)^>>> .*", lambda example: f"```pycon\n{example[0]}\n```", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
