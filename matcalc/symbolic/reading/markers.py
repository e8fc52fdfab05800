"""Private-use characters that mark structure in rewritten text, such as which bar opens a norm.

Input that holds such a character is refused, so none can be mistaken for a marker.
"""

OPEN_BAR, CLOSE_BAR, OPEN_NORM, CLOSE_NORM, FRACTION, ONES = map(chr, range(0xE000, 0xE006))
LEFT_DIVISION, OPEN_MATRIX = "\ue006", "\ue007"
BREAK = "\u2062"  # Invisible times: it ends a word without being a space.

SUBSCRIPT = "\ue010"
"""Opens the positions of x_i, x^{(i)} or x[i]."""

MATLAB_SUBSCRIPT = "\ue011"
"""Opens those of A(1,:)."""

PREFIX = "\ue012"
"""Opens an operator that takes what follows it: its name, a space, and its arguments."""

CLOSE = "\ue013"
"""Closes any of the three above."""
