"""Pass each party's encrypted digest of its input to all. `ppsvm_party.protocol.inputs` says who learns what."""

import numpy as np

from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.disclosures import DIGEST_WORDS, Disclosure


async def relay_digests(context: CoordinatorContext) -> None:
    digests = await together(channel.receive(Disclosure.INPUT_DIGESTS, (DIGEST_WORDS,)) for channel in context.channels)
    await context.broadcast(Disclosure.INPUT_DIGESTS, np.stack(digests))
