"""Sums over the rows, each with a bound on what one row can add. The default mode opens nothing else."""
