"""Values that belong to rows and are kept by whoever holds each row's label."""

from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.net.contexts import CoordinatorContext, together


async def gather_by_row(context: CoordinatorContext, layouts: Sequence[DataLayout], tag: str, *width: int) -> Floats:
    gathered = np.zeros((sum(len(layout.label_rows) for layout in layouts), *width))

    async def collect(party: int) -> None:
        channel, rows = context.channels[party], layouts[party].label_rows
        gathered[rows] = values = await channel.receive(tag, (len(rows), *width), np.float64)
        if not np.isfinite(values).all():
            raise channel.violation(f'a number that is not finite in "{tag}"')

    await together(map(collect, range(len(layouts))))
    return gathered
