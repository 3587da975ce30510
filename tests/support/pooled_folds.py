"""A study's table put together again, with the folds that its parties chose."""

import asyncio

import numpy as np
import pandas as pd

from ppsvm.api.options import Settings
from ppsvm_common.svm.folds import assign_folds
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support.studies import encode_with_pandas


def pooled(study, classifies=True, **selection):
    """Encoded rows, targets and folds. Whoever holds labels deals out its own rows, in the order of its file."""
    tables = [study.read(party) for party in range(len(study.parties))]
    if study.study.partition == "vertical":
        for other in tables[1:]:
            tables[0] = tables[0].merge(other, on="id")
        del tables[1:]
    frame = pd.concat(tables, ignore_index=True)
    targets = np.unique(frame.label, return_inverse=True)[1] if classifies else frame.label.to_numpy()
    by_party = np.split(targets, np.cumsum([len(table) for table in tables])[:-1])
    held = zip(study.study.party_names, by_party, strict=False)
    folds = [assign_folds(own, classifies, Selection(**selection), party) for party, own in held]
    return encode_with_pandas(frame), targets, np.concatenate(folds)


def recorded(study, disclose="model", **options):
    """A job's header, and the (way, tag, array) of each message between the coordinator and the first party."""
    log, first = [], study.study.party_names[0]
    settings = Settings.of(options, secure=disclose != "kernel")
    request = Request(disclose=disclose, options=settings.options, selection=settings.selection)
    watch = Watch(observer=lambda party, *message: party == first and log.append(message))
    return asyncio.run(train(study.membership, request, watch)).model.header, log
