"""The one gate for input: arrays, data frames, labels and options are checked here."""
