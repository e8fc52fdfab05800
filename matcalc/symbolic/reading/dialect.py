"""Tell mathematical text from Python, since `*` and `/` mean different things in them."""

import re
from enum import Enum, auto

from matcalc.symbolic.reading.syntax import EITHER_PRODUCT

MODULE = (
    r"\b(?:np|jnp|numpy|jax|torch|scipy|sp|special|linalg|la|LA|nn|functional|math|mc|matcalc)"
    r"\.(?=[A-Za-z])(?!T\b)|\bF\.(?=relu|soft|log_|logs|sigm|tanh)"
)
"""A prefix that names a library."""

_METHOD = r"[\w)\]]\.(?:[a-z]\w*\(|shape\b|size\b)"
_SAME_OPERATORS = {"⊙": ".*", "⊘": "./", "×": "*"}


class Dialect(Enum):
    MATHEMATICS = auto()
    MIXED = auto()  # Some signs of Python, but nothing that settles what `*` is.
    PYTHON = auto()

    @classmethod
    def of(cls, text: str) -> "Dialect":
        if re.search(rf"@|{MODULE}|\b(?:None|keepdims?)\b|\.(?:dot|matmul|mm|mv)\(", text):
            return cls.PYTHON
        return cls.MIXED if re.search(rf"\*\*|\.m?T\b|{_METHOD}", text) else cls.MATHEMATICS

    def operator(self, sign: str) -> str:
        """The operator of mathematical text that `sign` stands for."""
        if sign == "*" and self is not Dialect.MATHEMATICS:
            return ".*" if self is Dialect.PYTHON else EITHER_PRODUCT
        if sign == "/" and self is not Dialect.MATHEMATICS:
            return "./"
        return _SAME_OPERATORS.get(sign, sign)

    def suits_ast(self, text: str) -> bool:
        """Whether Python's own parser should be tried. It gives ^ the wrong precedence."""
        is_code = self is Dialect.PYTHON or re.search(_METHOD, text)
        return bool(is_code) and not re.search(r"[\\^|]|\.[*/]", re.sub(r"\b\d+\.", "", text))
