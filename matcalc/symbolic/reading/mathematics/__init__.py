"""Read MATLAB-style text, Unicode and LaTeX.

1. `shorthands`, `prefix_operators` and `subscripts` mark up the text.
2. `lexer` and `grammar` make a `syntax` tree of it.
3. `builder` gives that its meaning, with `products` for a row of factors.

`ambiguities` and `lookalikes` refuse text that has two plausible readings.
"""
