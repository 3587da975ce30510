"""Compiled loops: kernel functions, and matrix products in the ring Z_2^64."""
