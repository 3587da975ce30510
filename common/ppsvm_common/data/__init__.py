"""From a table's columns to an encoded matrix, and which party holds which block of it."""
