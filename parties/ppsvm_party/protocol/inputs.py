"""Tell every other party the digest of this party's input, before anything exact is pooled."""

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.disclosures import DIGEST_WORDS, Disclosure


async def exchange_digests(context: PartyContext, own: bytes) -> list[bytes]:
    """Return every party's digest, in the study's order.

    Each is encrypted under the job's group key, with its party's place as the nonce. So the coordinator cannot show
    the parties different lists, nor pass off an earlier job's digest as this one's.
    A party learns: whose input is the same as in an earlier job.
    The coordinator learns: nothing here. A refusal then tells it that some input has changed.
    """
    cipher = AESGCM(context.group_prg.subkey("inputs"))
    encrypted = cipher.encrypt(context.index.to_bytes(12), own, None)
    await context.channel.send(Disclosure.INPUT_DIGESTS, np.frombuffer(encrypted, np.uint64))
    relayed = await context.channel.receive(Disclosure.INPUT_DIGESTS, (context.parties, DIGEST_WORDS))
    try:
        return [cipher.decrypt(party.to_bytes(12), words.tobytes(), None) for party, words in enumerate(relayed)]
    except InvalidTag:
        raise context.channel.violation("digests of the inputs that the parties did not send") from None
