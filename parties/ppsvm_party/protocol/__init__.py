"""The party's side of each step. The docstrings say who learns what."""
