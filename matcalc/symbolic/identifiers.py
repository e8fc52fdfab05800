"""What a symbol or size may be called, and the one spelling of each name."""

import keyword
import re
import unicodedata

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.letters import GREEK
from matcalc.symbolic.expression.sizes import Size, is_at_most, named_size, size_product
from matcalc.symbolic.functions import FUNCTIONS


def is_also_symbol(name: str) -> bool:
    """Whether a function's name is a symbol unless a bracket follows it, as σ_max is."""
    return name.endswith(("_max", "_min")) and name.startswith(("lam", "sigma"))


CALL_OPTIONS = ("wrt", "method", "kind")
MODULES = ("np", "jnp", "jax", "torch")  # Exported code refers to these.
_WORDS = ("eye", "ones", "einsum", "axis")  # Part of the syntax, but not in the function table.
RESERVED = frozenset(
    {
        *(name for name, f in FUNCTIONS.items() if f.is_named and not is_also_symbol(name)),
        *_WORDS,
        *CALL_OPTIONS,
        *MODULES,
    }
)
MAX_NAME_LENGTH = 64
_MOST_SIZE_DIGITS = 18  # An array's length is an int64.


def canonical_name(name: str) -> str:
    """The one spelling of a name: β and \\beta are beta, λ is lam, W_1 and W₁ are W1."""
    name = unicodedata.normalize("NFKC", name).strip().removeprefix("\\")
    name = "".join(GREEK.get(letter, letter) for letter in name)
    name = re.sub(r"^lambda(?![a-z])", "lam", name)
    return re.sub(r"_\{?(\d+)\}?$", r"\1", name)


def checked_name(name: object, what: str = "symbol") -> str:
    """The canonical name, refused if it could not be printed, read back and passed by keyword."""
    text = canonical_name(name) if isinstance(name, str) else ""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text) or len(text) > MAX_NAME_LENGTH:
        raise FormulaError(
            f"{str(name)[:80]!r} cannot name a {what}. Use up to {MAX_NAME_LENGTH} Latin or Greek "
            "letters, digits and underscores, starting with a letter."
        )
    if text in RESERVED or keyword.iskeyword(text):
        raise FormulaError(
            f"{text!r} cannot name a {what}: it is a function, a constant, a keyword or an option "
            f"of a call. Choose another name, such as {text + '0'!r}."
        )
    return text


def is_valid_name(name: str) -> bool:
    try:
        return checked_name(name) == name
    except FormulaError:
        return False


def checked_size(size: object) -> Size:
    """A positive integer, a name, or arithmetic on these such as "m*n-1"."""
    pieces = re.split("([-+])", f"+{size}")[1:]
    products = [[part.strip() for part in term.split("*")] for term in pieces[1::2]]
    parts = [part for product in products for part in product]
    total: Size = 0
    has_zero_or_blank = any(re.fullmatch("0*", part) for part in parts)
    if not isinstance(size, bool | float) and not has_zero_or_blank:
        for sign, product in zip(pieces[::2], products, strict=True):
            total += size_product(int(f"{sign}1"), *map(_size_factor, product))
    if is_at_most(total, 0):
        raise FormulaError(f"A size is a name or a positive integer, not {size!r}.")
    return total


def _size_factor(text: str) -> Size:
    is_integer = text.isdecimal() and len(text) <= _MOST_SIZE_DIGITS
    return int(text) if is_integer else named_size(checked_name(text, "size"))
