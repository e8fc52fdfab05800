"""Read NumPy, JAX and PyTorch code with Python's parser. Nothing is ever run."""

import ast
import re
import warnings
from collections.abc import Collection

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import vocabulary
from matcalc.symbolic.reading.dialect import MODULE, Dialect
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.syntax import Link, Term, call, number_term, product

_PRODUCTS = {ast.Mult: "*", ast.Div: "/", ast.MatMult: "@"}


class _NotPython(Exception):
    """The text is valid Python only by accident, as `2(x + y) @ z` is."""


def parse_code(source: Source, dialect: Dialect, names: Collection[str]) -> Term | None:
    """The syntax tree of `source`, or None if it is not a Python expression."""
    # Dropping `np.` makes functions plain names. Python would also trip over `lambda`.
    source = source.rewrite(MODULE, []).rewrite(r"\blambda\b", ["lam"]).rewrite("\n", [" "])
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # The last two mean deep nesting.
        return None
    try:
        return _Reader(source, dialect, names).read(tree)
    except _NotPython:
        return None


def _operands(node: ast.expr) -> list[ast.expr]:
    """The parts of `node` that are expressions in their own right."""
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Call(func=function):
            receiver = [function.value] if isinstance(function, ast.Attribute) else []
            return [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]
        case ast.Attribute() | ast.Subscript():
            return [node.value]
        case ast.Tuple():
            return node.elts
    return []


class _Reader:
    def __init__(self, source: Source, dialect: Dialect, names: Collection[str]) -> None:
        self._source, self._dialect, self._names = source, dialect, names
        # `ast` counts bytes.
        self._places = [i for i, sign in enumerate(source.text + " ") for _ in sign.encode()]

    def read(self, tree: ast.expr) -> Term:
        done: dict[ast.expr, Term] = {}
        self._summands = {
            operand
            for node in postorder(tree, _operands)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
            for operand in _operands(node)
        }
        for node in postorder(tree, _operands):
            place = self._place(node)
            try:
                args = [done[operand] for operand in _operands(node)]
                done[node] = self._term(node, self._source.origins[place], args)
            except FormulaError as error:
                raise self._source.error(place, str(error)) from None
        return done[tree]

    def _place(self, node: ast.expr) -> int:
        """Where a message about `node` points: at its operator, its method or its start."""
        method = node.func if isinstance(node, ast.Call) else node
        left = node.left if isinstance(node, ast.BinOp) else getattr(method, "value", None)
        if not isinstance(left, ast.expr):
            return self._places[node.col_offset]
        place = self._places[left.end_col_offset or 0]
        while self._source.text[place] in " ).":
            place += 1
        return place

    def _written(self, node: ast.expr) -> str:
        start, end = self._places[node.col_offset], self._places[node.end_col_offset or 0]
        return self._source.text[start:end].replace(" ", "")

    def _follows_dot(self, at: int) -> bool:
        return self._source.typed[max(at - 1, 0)] == "."

    def _term(self, node: ast.expr, at: int, args: list[Term]) -> Term:
        match node:
            case ast.Constant(value=bool() | None | str() as value):
                return Term("string", at, (), str(value))
            case ast.Constant(value=int() | float()):
                digits = self._written(node).replace("_", "")
                if not re.fullmatch(r"[\d.eE+-]+", digits):
                    raise _NotPython
                return number_term(digits, at)
            case ast.Name(id=word) if node in self._summands and self._is_product(word):
                return product(self._name(word[0], at), Link("@", at), self._name(word[1], at))
            case ast.Name():
                return self._name(node.id, at)
            case ast.UnaryOp(op=ast.USub()):
                return Term("neg", at, (*args,))
            case ast.UnaryOp(op=ast.UAdd()):
                return args[0]
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return Term("add" if isinstance(node.op, ast.Add) else "sub", at, (*args,))
            case ast.BinOp(op=ast.Pow(), left=ast.Name(id="e")) if args[0].op == "call":
                return call("exp", at, args[1])
            case ast.BinOp(op=ast.Pow()):
                return Term("power", at, (*args,), "**")
            case ast.BinOp() if type(node.op) in _PRODUCTS:
                operator = self._dialect.operator(_PRODUCTS[type(node.op)])
                return product(args[0], Link(operator, at), args[1])
            case ast.Tuple():
                return Term("tuple", at, (*args,))
            case ast.Attribute(attr="T" | "mT"):
                return Term("transpose", at, (*args,), ".T")
            case ast.Attribute(attr="shape"):
                return call("shape", at, *args)
            case ast.Attribute(attr="size"):
                return call("numel", at, *args)
            case ast.Attribute(attr="logabsdet") if args[0].detail == "slogdet":
                return call("logdet", at, *args[0].args)
            case ast.Subscript():
                return _subscript(args[0], self._written(node.slice), at)
            case ast.Call():
                return self._call(node, at, args)
            case ast.Compare() | ast.Set():
                raise _NotPython
        raise ParseError(
            "This Python construct is not part of a formula. Use symbols, numbers, + - * / ** @, "
            ".T and functions such as np.sum."
        )

    def _is_product(self, word: str) -> bool:
        """Whether `word` is like the Ax of `Ax - b`. In `Wx @ x` such a word is a matrix's name."""
        is_known = canonical_name(word) in self._names or vocabulary.is_conventional(word)
        return not is_known and bool(re.fullmatch("[A-Z][a-zα-ω]", word))

    def _name(self, word: str, at: int) -> Term:
        name = canonical_name(word)
        if name == "pi":
            return Term("pi", at)
        if name == "e" and self._follows_dot(at):
            return call("exp", at, number_term("1", at))
        if name == "inf":
            return Term("string", at, (), name)
        if name in self._names or vocabulary.is_conventional(name):
            return Term("name", at, (), name)
        if len(vocabulary.stem(name)) == 2 and not vocabulary.function_named(name):
            raise ParseError(
                f"In code, {word} could be one symbol or a product. Declare it, as in "
                f'{word}="matrix", or write {word[0]} @ {word[1:]}.'
            )
        raise vocabulary.unknown_word(word, self._names, called=False)

    def _call(self, node: ast.Call, at: int, args: list[Term]) -> Term:
        if not isinstance(node.func, ast.Name | ast.Attribute):
            raise _NotPython
        is_method = isinstance(node.func, ast.Attribute)
        word = node.func.attr if isinstance(node.func, ast.Attribute) else node.func.id
        if is_method and word == "t" and len(args) == 1:
            return Term("transpose", at, (*args,), ".T")
        if is_method and word == "size" and len(args) == 2:
            return call("extent", at, *args)
        if word in ("max", "min") and self._follows_dot(at):
            raise ParseError(
                f"The {word} over an array's entries is not supported. To compare entry by entry, "
                f"write np.{word}imum(x, 0)."
            )
        if (
            is_method
            and word == "reshape"
            and ",".join(map(self._written, node.args)).strip("()") == "-1,1"
        ):
            return call("as_column", at, args[0])
        name = vocabulary.function_named(word)
        if name is None:
            symbol = canonical_name(word)
            if not is_method and (symbol in self._names or vocabulary.is_conventional(symbol)):
                raise _NotPython
            raise vocabulary.unknown_word(word, self._names, called=True)
        count = len(args) - len(node.keywords)
        keywords = [
            Term("keyword", value.at, (value,), keyword.arg)
            for keyword, value in zip(node.keywords, args[count:], strict=True)
        ]
        return _with_kept_axis(call(name, at, *args[:count], *keywords))


def _with_kept_axis(reduction: Term) -> Term:
    """Turn `keepdims=True` into the row or column that it gives for a matrix."""
    options = {arg.detail: arg for arg in reduction.args if arg.op == "keyword"}
    keep = options.get("keepdims") or options.get("keepdim")
    if keep is None:
        return reduction
    plain = call(
        reduction.detail, reduction.at, *(arg for arg in reduction.args if arg is not keep)
    )
    axis = options.get("axis") or options.get("dim") or plain.args[-1]
    if keep.args[0].detail != "True":
        return plain
    along_columns = (axis.args[0] if axis.op == "keyword" else axis).is_number(0)
    return call("as_row" if along_columns else "as_column", reduction.at, plain)


def _subscript(array: Term, index: str, at: int) -> Term:
    index = index.strip("()").replace("newaxis", "None")
    if array.op == "call" and array.detail == "shape" and re.fullmatch(r"-?\d", index):
        return call("extent", at, *array.args, number_term(index, at))
    if array.op == "call" and array.detail == "slogdet" and index in ("1", "-1"):
        return call("logdet", at, *array.args)
    if index in (":,None", "...,None"):
        return call("as_column", at, array)
    if index in ("None,:", "None"):
        return call("as_row", at, array)
    raise ParseError(
        "Indices and slices are not read. Make the part a symbol of its own, or pick it out "
        "with a product such as a @ x."
    )
