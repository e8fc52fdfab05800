"""Private-use characters that stand for what plain text cannot say. A user's own are refused."""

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
