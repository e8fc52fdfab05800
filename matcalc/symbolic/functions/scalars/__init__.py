"""Functions of each entry, softmax and logsumexp, and the rewrites that avoid overflow in them."""
