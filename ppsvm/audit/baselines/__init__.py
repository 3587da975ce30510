"""The protocols of Hu's thesis (2011), chapters 4 to 6, as printed, and the baseline that it compares them with.

They disclose the table: see docs/audit.md. So they run in one process, on a table that the user already holds, and
no daemon serves them.
"""

from ppsvm.audit.baselines.grams import block_grid, factor, method_5_2, sum_local_grams
from ppsvm.audit.baselines.members import Held, Message, Views, deal
from ppsvm.audit.baselines.product import method_5_1
from ppsvm.audit.baselines.random_kernel import random_kernel

PROTOCOLS = {"vertical": sum_local_grams, "horizontal": method_5_2, "arbitrary": block_grid}

__all__ = [
    "PROTOCOLS",
    "Held",
    "Message",
    "Views",
    "block_grid",
    "deal",
    "factor",
    "method_5_1",
    "method_5_2",
    "random_kernel",
    "sum_local_grams",
]
