"""Give every party the model, in a two-phase commit."""

import asyncio
from collections.abc import Sequence

from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import DataLayout
from ppsvm_common.files import locked
from ppsvm_common.net.contexts import together
from ppsvm_common.steps import Step
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_coordinator.protocol.session import Session


async def publish(session: Session, model: Model, layouts: Sequence[DataLayout], coefficients: Floats | None) -> None:
    """Publish the model. For a private one, `coefficients` has a row for each training row.

    Every party first stages the model on its disk. Storing it here is what publishes it: a party that is lost
    before then fails the job, and one that is lost after stores its copy when the coordinator next calls.
    """
    raw, folder = model.to_bytes(), session.membership.folder
    async with session.step(Step.PUBLISH) as context:

        async def deliver(party: int) -> None:
            channel = context.channels[party]
            await channel.send_bytes(Disclosure.MODEL, raw)
            if coefficients is not None:
                await channel.send(Disclosure.COEFFICIENTS, coefficients[layouts[party].label_rows])
            await channel.receive_bytes("model/received", 0)

        with locked(folder, shared=True):
            await together(map(deliver, range(len(layouts))))
            session.committed = True
            await asyncio.to_thread(model.save, model_path(folder, model.header.id))
        # A party that cannot be told is reported as the step ends.
        stores = (channel.send_bytes("model/store", b"") for channel in context.channels)
        await asyncio.gather(*stores, return_exceptions=True)
