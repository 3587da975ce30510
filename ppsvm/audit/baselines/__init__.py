"""The published baselines: the protocols of Hu's thesis (2011), chapters 4 to 6, and Mangasarian's random kernel.

They disclose the table (see docs/audit.md), so they run in one process, on the user's table, and no daemon serves them.
"""
