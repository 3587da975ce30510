"""The secret feature matrix: the encoded table for a linear kernel, else Nyström features."""
