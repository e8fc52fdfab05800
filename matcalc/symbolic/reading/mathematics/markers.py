"""The signs that `subscripts` and `operators` leave for the lexer. No user can type them."""

SUBSCRIPT = "\ue010"
"""Opens the positions of x_i, x^{(i)} or x[i]."""

MATLAB_SUBSCRIPT = "\ue011"
"""Opens those of A(1,:)."""

PREFIX = "\ue012"
"""Opens an operator that takes what follows it: its name, a space, and its arguments."""

CLOSE = "\ue013"
