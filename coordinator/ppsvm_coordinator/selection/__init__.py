"""Validation, tuning and probabilities where the rows, or a factor of their kernel, are at hand."""
