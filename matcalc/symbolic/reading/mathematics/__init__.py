"""Read MATLAB-style text, Unicode and LaTeX.

`lexer` and `grammar` make a `syntax` tree, and `builder` gives it its meaning, with `products`
for a row of factors. `ambiguities` refuses what MATLAB and a textbook would read differently.
"""
