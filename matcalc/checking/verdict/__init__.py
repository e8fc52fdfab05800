"""Compare the claim with the reference, and decide: right, wrong or undecided."""
