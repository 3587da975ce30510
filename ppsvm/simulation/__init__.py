"""A whole study on one machine, made from one owner's table."""
