"""A party's side of assembling the Gram matrix. Only under `--disclose kernel`."""

import asyncio

import numpy as np

from ppsvm_common.data.blocks import LocalData
from ppsvm_common.mpc import Engine, PartyRole
from ppsvm_common.mpc.gram import SketchedGram
from ppsvm_common.mpc.gram_plan import GramPlan
from ppsvm_common.net.contexts import PartyContext


async def assemble_gram(context: PartyContext, plan: GramPlan, local: LocalData) -> SketchedGram:
    """The coordinator learns the Gram matrix, and no party's part of it. A party receives nothing."""
    gram = await asyncio.to_thread(SketchedGram, plan, local)
    await gram.open_to_coordinator(Engine(PartyRole(context)))
    return gram


async def open_weights(context: PartyContext, gram: SketchedGram, outputs: int) -> None:
    """The coordinator learns the weights of the linear model that it has solved for, and then publishes them."""
    await gram.open_weights(Engine(PartyRole(context)), np.zeros((gram.plan.sketch.width, outputs), np.uint64))
