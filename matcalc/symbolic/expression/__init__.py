"""Expression graphs: their sizes, nodes and operators, and how they are written as text."""
