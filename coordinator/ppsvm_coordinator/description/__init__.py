"""A description of the rows: measure it, keep it, word it, and make up a table like it."""
