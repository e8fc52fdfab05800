"""What the fits share: predictions, inference, summaries and pickling."""
