"""Where a claim is compared: points around an example, or drawn for a formula's symbols."""
