"""Relay the parties' key agreement, and give each party its dealer seed."""

from ppsvm_common.net.channel import Channel
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.net.key_round import public_prg, receive_key_round, transcript_of
from ppsvm_common.net.prg import Prg
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_protos import party_pb2 as wire


async def relay_keys(context: CoordinatorContext, job_text: bytes) -> Prg:
    """Return the job's public randomness."""

    async def offer(channel: Channel) -> wire.KeyRound:
        await channel.send_bytes(Disclosure.JOB, job_text)
        return await receive_key_round(channel, "keys/own")

    keys = [key for offered in await together(map(offer, context.channels)) for key in offered.keys]

    async def collect(channel: Channel) -> wire.KeyRound:
        await channel.send_bytes("keys/all", wire.KeyRound(keys=keys).SerializeToString())
        return await receive_key_round(channel, "keys/encrypted")

    encrypted = [message for sent in await together(map(collect, context.channels)) for message in sent.relayed]

    async def deliver(index: int, channel: Channel) -> None:
        relayed = wire.KeyRound(relayed=[message for message in encrypted if message.recipient == index])
        await channel.send_bytes("keys/relayed", relayed.SerializeToString())
        await channel.send_bytes("keys/dealt", context.dealer_prg[index].key)
        await channel.receive_bytes("opened", 0)

    await together(deliver(*numbered) for numbered in enumerate(context.channels))
    return public_prg(transcript_of(job_text, [key.public_key for key in keys]))
