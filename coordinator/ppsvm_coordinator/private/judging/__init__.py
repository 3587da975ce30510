"""Judging a model by counts of its scores: a fold's, the published one, or any other."""
