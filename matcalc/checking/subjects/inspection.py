"""Read what a function refers to, without running it: its parameters, arrays, names and numbers."""

import ast
import dis
import functools
import inspect
import sys
import sysconfig
import textwrap
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from matcalc.checking.libraries import library_of
from matcalc.symbolic.formula import Formula

_LIBRARIES = frozenset(
    {"jax", "jaxlib", "matcalc", "numpy", "scipy", "torch", *sys.stdlib_module_names}
)
_MOST_OBJECTS = 20_000
_MOST_DISASSEMBLED = 4_096
_LOOP_HEADS = ("FOR_ITER", "EXTENDED_ARG")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_JITTED = type(jax.jit(abs))


@dataclass(frozen=True, eq=False)
class Reach:
    """The code and data that functions refer to, through closures, globals and attributes.

    Attributes:
        arrays: The arrays of NumPy, JAX or PyTorch.
        code: The code of the user's functions: those that are not from one of `_LIBRARIES`.
        floats: The Python floats that are stored in variables and attributes.
        routines: The names of the libraries' functions.
        has_jit: Whether any of the user's functions is jitted by JAX.
        objects: Everything that was found.
        roots: The objects that the search started from.
    """

    arrays: tuple[Any, ...] = ()
    code: tuple[types.CodeType, ...] = ()
    floats: tuple[float, ...] = ()
    routines: frozenset[str] = frozenset()
    has_jit: bool = False
    objects: tuple[Any, ...] = ()
    roots: tuple[Any, ...] = ()

    @cached_property
    def used(self) -> "Reach":
        """This reach without the methods and float attributes that its code never reads."""
        read = frozenset({"forward"})  # PyTorch's own code calls it.
        while not (reach := reach_of(*self.roots, read=read))._attributes_read <= read:
            read |= reach._attributes_read
        return reach

    @cached_property
    def _steps(self) -> list[dis.Instruction]:
        return [step for code in self.code for step in _instructions(code)]

    @cached_property
    def _attributes_read(self) -> frozenset[str]:
        return frozenset(step.argval for step in self._steps if step.opname in _ATTRIBUTE_LOADS)

    @cached_property
    def origins(self) -> frozenset[tuple[str, str]]:
        """The package that defines each function, and its name there, such as scipy and quad.

        Read it once the code has run, since that may import modules.
        """
        imports = (sys.modules.get(s.argval) for s in self._steps if s.opname == "IMPORT_NAME")
        pending, found = [*self.objects, *imports], {}
        while pending:
            if id(value := pending.pop()) not in found:
                found[id(value)] = value
                if isinstance(value, types.ModuleType):
                    pending += map(vars(value).get, self._attributes_read)
        return frozenset(filter(None, map(_origin, found.values())))

    @property
    def may_use_jax(self) -> bool:
        """Whether JAX is named, or another package that could call it."""
        packages = {package for package, _ in self.origins}
        own = {str(x.__module__).partition(".")[0] for x in self.roots if hasattr(x, "__module__")}
        return self.has_jit or not packages - own <= _LIBRARIES - {"jax", "jaxlib", "matcalc"}

    @cached_property
    def names(self) -> frozenset[str]:
        """The routines, and the globals, attributes and imports that the code names."""
        return self.routines.union(*(code.co_names for code in self.code))

    @cached_property
    def constants(self) -> frozenset[float]:
        """The absolute values of the floats that are written in the code or stored."""
        written = (value for code in self.code for value in code.co_consts if type(value) is float)
        return frozenset(map(abs, (*written, *self.floats)))

    @property
    def has_while_loop(self) -> bool:
        return any(map(_has_while_loop, self.code))

    @cached_property
    def may_not_end(self) -> bool:
        """Whether the caller's own code runs a while loop that has no limit on its steps."""
        own = (code for code in self.code if not code.co_filename.startswith(_INSTALLED))
        endless = {code for code in own if _has_while_loop(code) and not _counts_steps(code)}
        return bool(endless) and not endless.isdisjoint(self.used.code)


@functools.lru_cache(maxsize=_MOST_DISASSEMBLED)
def _instructions(code: types.CodeType) -> tuple[dis.Instruction, ...]:
    """The instructions that name an attribute or a module, or that make a loop."""
    wanted = (*_ATTRIBUTE_LOADS, *_LOOP_HEADS, "IMPORT_NAME", "JUMP_BACKWARD")
    return tuple(s for s in dis.get_instructions(code) if any(name in s.opname for name in wanted))


def _has_while_loop(code: types.CodeType) -> bool:
    """Whether the code jumps back to something other than the head of a for loop."""
    steps = _instructions(code)
    heads = {step.offset for step in steps if step.opname in _LOOP_HEADS}
    jumps = (step for step in steps if "JUMP_BACKWARD" in step.opname)
    return any(j.argval not in heads and "NO_INTERRUPT" not in j.opname for j in jumps)


def _counts_steps(code: types.CodeType) -> bool:
    """Whether each while loop in the source compares a counter, as in `k < 100` with `k += 1`."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return False

    def is_counted(loop: ast.While) -> bool:
        counters, compared = set[str](), set[str]()
        for node in ast.walk(loop):
            match node:
                case ast.AugAssign(target, ast.Add() | ast.Sub(), ast.Constant(int())) | ast.Assign(
                    [target], ast.BinOp(ast.Name(), ast.Add(), ast.Constant(int()))
                ):
                    counters.add(ast.unparse(target))
                case ast.Compare(left, _, others):
                    compared.update(map(ast.unparse, (left, *others)))
        return bool(counters & compared)

    return all(is_counted(node) for node in ast.walk(tree) if isinstance(node, ast.While))


def reach_of(*roots: Any, read: frozenset[str] | None = None) -> Reach:
    """All that `roots` refer to. `read` limits methods and float attributes to those names."""
    pending = list(roots)
    arrays, floats = [], []
    has_jit = False
    code: list[types.CodeType] = []
    seen: dict[int, Any] = {}  # Holding each object keeps its id from being reused.
    while pending and len(seen) < _MOST_OBJECTS:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, float):
            floats.append(float(value))
        elif isinstance(value, np.ndarray | np.inexact) or library_of(value) != "numpy":
            arrays.append(value)
        else:
            pending += _referents(value, read)
            if _is_user_function(value):
                code += _code_in(value.__code__)
            elif type(value) is _JITTED:
                has_jit |= not str(_attributes(value).get("__module__")).startswith("jax")
    routines = (
        v.__name__
        for v in seen.values()
        if type(v) is types.FunctionType and not _is_user_function(v)
    )
    objects = tuple(seen.values())
    return Reach(
        tuple(arrays), tuple(code), tuple(floats), frozenset(routines), has_jit, objects, roots
    )


def _origin(value: Any) -> tuple[str, str] | None:
    """The package and name of a function, or of a wrapper such as `jax.jit` makes."""
    if isinstance(value, types.FunctionType):
        module, name = value.__module__, value.__name__
    else:
        module, name = (_attributes(value).get(key, "") for key in ("__module__", "__name__"))
    return (str(module).partition(".")[0], str(name)) if module and name else None


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_user_function(value: Any) -> bool:
    is_function = isinstance(value, types.FunctionType)
    return is_function and not _is_library(value.__globals__.get("__name__"))


def _attributes(value: Any) -> dict[str, Any]:
    found = getattr(value, "__dict__", None)
    return found if isinstance(found, dict) else {}


def _followed(attributes: dict[str, Any], read: frozenset[str] | None) -> dict[str, Any]:
    """The attributes of a user's class or object, less the methods and floats not in `read`."""

    def is_unused(name: str, value: Any) -> bool:
        if read is None or name in read:
            return False
        is_implicit = name.startswith("__") and name not in ("__init__", "__post_init__")
        return not is_implicit and isinstance(value, float | types.FunctionType | property)

    return {name: value for name, value in attributes.items() if not is_unused(str(name), value)}


def _referents(value: Any, read: frozenset[str] | None) -> list[Any]:
    match value:
        case dict():
            return list(value.values())
        case list() | tuple():
            return list(value)
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case types.FunctionType():
            return _function_referents(value)
        case types.ModuleType() | Formula() | str() | int() | None:
            return []
        case type():
            if _is_library(value.__module__):
                return []
            return [_followed(dict(vars(value)), read), value.__bases__]
    if _is_library(type(value).__module__):
        return [_attributes(value)]
    return [_followed(_attributes(value), read), type(value)]


def _function_referents(function: types.FunctionType) -> list[Any]:
    found = [function.__defaults__, function.__kwdefaults__, function.__dict__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # The variable is not assigned yet.
            continue
    if not _is_user_function(function):
        return found
    names = {name for code in _code_in(function.__code__) for name in code.co_names}
    found += [function.__globals__.get(name) for name in names]
    modules = [m for m in found if isinstance(m, types.ModuleType) and not _is_library(m.__name__)]
    return found + [vars(module).get(name) for module in modules for name in names]


def _code_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_in(constant)


def parameters(function: Callable) -> list[inspect.Parameter]:
    """A function's parameters. A built-in that has no signature takes anything by position."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def parameter_names(function: Callable) -> list[str]:
    """The names of the parameters that can be passed by position."""
    found = parameters(function)
    return [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
