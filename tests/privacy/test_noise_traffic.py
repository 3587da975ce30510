"""Beside the noisy sums, a row has no effect on what travels in a default job: on no tag, size, order or refusal."""

import asyncio
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from ppsvm_common.dictionary.cohort import Cohort
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.description import Description
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Job
from ppsvm_common.sums import column_sums
from ppsvm_common.sums.queries import Asked, Finish
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import plan_training
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.protocol import train as party_training
from tests.support.asking import LINEAR, ask, put
from tests.support.studies import LocalStudy, patients

HOSTILE = {"a": 1e30, "b": np.nan, "c": -1e-300, "d": 0, "e": -1e30, "ward": "a lone ward", "smoker": np.nan}
HOSTILE["label"] = "a lone class"
REQUEST = LINEAR.model_copy(update={"selection": Selection(holdout=0.25, probability=True)})


class Traffic:
    """What the coordinator sees of each party."""

    def __init__(self):
        self.messages = defaultdict(list)

    def __call__(self, party, way, tag, array):
        self.messages[party].append((way, tag, array))

    def payloads(self, wanted):
        return [array for messages in self.messages.values() for _, tag, array in messages if tag == wanted]

    def queries(self):
        pairs = zip(self.payloads("sums/query"), self.payloads("sums/numbers"), strict=True)
        asked = [Asked.parse(text.tobytes(), "a query", context=numbers).query for text, numbers in pairs]
        return asked[: asked.index(Finish())]

    def outline(self):
        """The names are a noisy release of their own, a description holds the balance, and signatures vary in size."""
        unsized = Disclosure.NAMES, Disclosure.DESCRIPTION, "keys/own", "keys/all"
        tables = [Description.parse(each.tobytes(), "it").tables for each in self.payloads(Disclosure.DESCRIPTION)]
        rows = sorted(each.tolist() for each in self.payloads(Disclosure.TABLE_ROWS))
        return (
            set(tables),
            rows,
            {
                party: [(way, tag, None if tag in unsized else array.shape) for way, tag, array in messages]
                for party, messages in self.messages.items()
            },
        )


def replay(study, queries):
    async def script(job):
        for query in queries:
            await put(job.sums, query)

    with study.serving():
        ask(study, script, REQUEST, traffic := Traffic())
    return traffic


def study_and_queries(folder, partition, kernel):
    """A study, and all that the real trainer asked of it."""
    study = LocalStudy(folder, patients(200), partition, parties=2, allow="model", dp_epsilon=1000.0)
    request = REQUEST.model_copy(update={"options": SvmOptions(kernel=kernel, solver="surrogate")})
    with study.serving():
        asyncio.run(train(study.membership, request, Watch(observer=(traffic := Traffic()))))
    # Every step of the descent is like the first.
    queries = traffic.queries()
    kinds = [query.kind for query in queries]
    return study, [query for at, query in enumerate(queries) if kinds[at - 1 : at + 1] != ["gradient"] * 2]


def make_one_row_hostile(study):
    person = study.read(0).get("id", [None])[0]
    changed = set()
    for party, folder in enumerate(study.parties):
        for file in folder.glob("*.csv"):
            frame = study.read(party, file.name)
            row = frame.id == person if study.study.partition != "horizontal" else frame.index == party * len(frame)
            for name in HOSTILE.keys() & set(frame):
                # Which table holds a row's label is outside the guarantee.
                cell = row & (frame[name].notna() | (name != "label"))
                frame.loc[cell, name] = HOSTILE[name]
                changed |= {name} if cell.any() else set()
            study.write(party, frame, file.name)
    assert changed == set(HOSTILE)


def shows_a_lone_name(traffic):
    return any(b"a lone" in array.tobytes() for messages in traffic.messages.values() for *_, array in messages)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("partition", "kernel"), [("horizontal", "rbf"), ("vertical", "poly"), ("arbitrary", "linear")]
)
def test_neighbours_give_the_same_tags_and_sizes_for_the_same_queries(tmp_path, partition, kernel):
    study, queries = study_and_queries(tmp_path, partition, kernel)
    assert {"names", "magnitudes", "moments", "spread", "gradient", "confusion", "bins"} <= {q.kind for q in queries}
    before = replay(study, queries)
    make_one_row_hostile(study)
    after = replay(study, queries)
    assert before.outline() == after.outline()
    assert not shows_a_lone_name(after)


def test_a_lone_name_or_a_size_that_rests_on_a_cell_would_show(tmp_path, monkeypatch):
    study, queries = study_and_queries(tmp_path, "horizontal", "linear")
    align = party_training.align

    async def drop_incomplete_rows(context, site, task):
        (own,) = site.tables
        table = Cohort(own.table, np.flatnonzero(own.table.categories("smoker").codes >= 0))
        fewer = replace(own, read=replace(own.read, table=table), info=own.info.model_copy(update={"rows": table.rows}))
        return await align(context, replace(site, tables=[fewer]), task)

    before = replay(study, queries[:2])
    make_one_row_hostile(study)
    with monkeypatch.context() as patch:
        patch.setattr(column_sums, "_bar", lambda _deviation, _chance: -np.inf)
        assert shows_a_lone_name(after := replay(study, queries[:2]))
    assert after.outline() == before.outline()
    monkeypatch.setattr(party_training, "align", drop_incomplete_rows)
    assert replay(study, queries[:2]).outline() != before.outline()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weight": "a"}, "no sample weights"),
        ({"weight": "b", "options": SvmOptions(type="one-class")}, "no sample weights"),
        ({"rho": None}, "has a privacy cost"),
    ],
)
def test_a_party_itself_refuses_options_that_would_read_cells_without_noise(tmp_path, monkeypatch, change, cause):
    """A fault in a weight would say that a chosen column has a negative cell, in rows that a partner can choose."""

    def unchecked(*terms):
        plan = plan_training(*terms)
        plan.task.__dict__.update(change)
        return plan

    monkeypatch.setattr("ppsvm_coordinator.opening.plan_training", unchecked)
    monkeypatch.setattr("ppsvm_coordinator.opening.Job", Job.model_construct)
    study, traffic = LocalStudy(tmp_path, patients(60), "vertical", parties=2, allow="model"), Traffic()
    with study.serving(), pytest.raises(BadInput, match=f"party-.*{cause}"):
        asyncio.run(train(study.membership, LINEAR, Watch(observer=traffic)))
    assert not traffic.payloads(Disclosure.TABLE_ROWS)
