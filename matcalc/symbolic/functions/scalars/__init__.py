"""Functions of each entry, and softmax, which shares their forms that do not overflow."""
