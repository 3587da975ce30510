"""The coordinator's messages to one party are spoilt on their way. Each is refused, and the daemon serves on."""

import asyncio
import dataclasses
import json

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from ppsvm_common.errors import BadInput, PpsvmError, Refused, Unreachable
from ppsvm_common.net.channel import Channel
from ppsvm_common.options import SvmOptions
from ppsvm_common.steps import Step
from ppsvm_common.study.job import PROTOCOL_VERSION, Job, new_id
from ppsvm_common.study.model_file import Model
from ppsvm_coordinator.connection import Call, Connection
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request, plan_training
from ppsvm_coordinator.protocol.session import Session
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_protos import party_pb2 as wire
from tests.support.charges import assert_all_is_charged
from tests.support.small_jobs import JOBS
from tests.support.studies import ENDLESS, LocalStudy, patients
from tests.support.watched import eventually, models, train_watched

VICTIM = "party-1"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("study"), patients(200), "arbitrary", parties=3, dp_epsilon=ENDLESS)
    with study.serving() as study.services:
        study.weights = train_watched(study).model.predictor.coefficients
        yield study


@pytest.fixture
def study(served):
    """Afterwards no job is stuck, nothing was published, crashed or unpaid, and a sound job gives the same model."""
    before = models(served.coordinator)
    with pytest.MonkeyPatch.context() as served.patch:
        yield served
    eventually(lambda: not any(service.admitted for service in served.services))
    assert all(models(folder) == before for folder in (served.coordinator, *served.parties))
    assert not [event for event in AuditLog(served.parties[0]).read().events if "exception" in event]
    assert_all_is_charged(served)
    np.testing.assert_allclose(train_watched(served).model.predictor.coefficients, served.weights, atol=0.02)


def spoil(study, tag, change):
    """The victim gets `change(array)` in place of each array of that tag."""
    send = Channel.send

    async def spoilt(channel, sent_tag, array):
        await send(channel, sent_tag, change(array.copy()) if (channel.peer, sent_tag) == (VICTIM, tag) else array)

    study.patch.setattr(Channel, "send", spoilt)


def in_bytes(change):
    return lambda array: np.frombuffer(change(array.tobytes()), np.uint8)


def in_json(edit):
    def change(raw):
        edit(record := json.loads(raw))
        return json.dumps(record).encode()

    return in_bytes(change)


def in_round(edit):
    def change(raw):
        edit(record := wire.KeyRound.FromString(raw))
        return record.SerializeToString()

    return in_bytes(change)


TILE_FAULTS = [
    lambda tile: setattr(tile, "tag", "another"),
    lambda tile: setattr(tile, "element", wire.ELEMENT_UNSPECIFIED),
    lambda tile: tile.shape.append(1),
    lambda tile: tile.shape.__setitem__(0, 2**60),
    lambda tile: setattr(tile, "data", tile.data + b"\0"),
    lambda tile: setattr(tile, "offset", 8),
    lambda tile: tile.Clear(),
]


@pytest.mark.parametrize("job", JOBS)
def test_every_kind_of_message_is_checked(study, job):
    """One job for each tag, in the order of the protocol, with the faults taken in turn."""
    send, spoilt, fresh = Call.send, [], []

    async def spoil_the_next_tag(call, envelope):
        tag = envelope.tile.tag
        if call._party.name == VICTIM and tag and tag not in spoilt and not fresh:
            fresh.append(tag)
            TILE_FAULTS[(len(spoilt) + len(job)) % len(TILE_FAULTS)](envelope.tile)
        await send(call, envelope)

    study.patch.setattr(Call, "send", spoil_the_next_tag)
    last = "model/coefficients" if job == "support vectors" else "model/file"
    while last not in spoilt:
        with pytest.raises(BadInput, match=f"{VICTIM}.*the coordinator broke the protocol"):
            train_watched(study, job)
        spoilt.append(fresh.pop())
    assert {"sums/query", "sums/numbers"} < set(spoilt) if job == "noisy" else len(spoilt) >= 12


def flip(message, field):
    raw = getattr(message, field)
    setattr(message, field, bytes([raw[0] ^ 1]) + raw[1:])


@pytest.mark.parametrize(
    ("tag", "edit", "cause"),
    [
        ("keys/relayed", lambda sent: flip(sent.relayed[0], "ciphertext"), "altered"),
        ("keys/relayed", lambda sent: setattr(sent.relayed[0], "sequence", 2), "altered"),
        ("keys/relayed", lambda sent: sent.relayed.reverse(), "misdirected"),
        ("keys/relayed", lambda sent: setattr(sent.relayed[1], "ciphertext", sent.relayed[0].ciphertext), "replayed"),
        ("keys/relayed", lambda sent: sent.relayed.pop(), "too few"),
        ("keys/all", lambda sent: sent.keys.pop(), "does not fit the study"),
        ("keys/all", lambda sent: sent.keys.reverse(), "does not fit the study"),
        ("keys/all", lambda sent: flip(sent.keys[2], "signature"), "party-3's signature"),
        # This would also change the probe, which each party derives from the job and these keys.
        (
            "keys/all",
            lambda sent: setattr(
                sent.keys[1], "public_key", X25519PrivateKey.generate().public_key().public_bytes_raw()
            ),
            "party-2's signature",
        ),
    ],
)
def test_an_altered_key_or_relayed_message(study, tag, edit, cause):
    spoil(study, tag, in_round(edit))
    with pytest.raises(BadInput, match=f"{VICTIM}.*{cause}"):
        train_watched(study)


def test_a_relayed_message_is_not_taken_again_in_a_job_with_the_same_text(study):
    kept = []

    def keep_then_replay(array):
        kept.append(array)
        return kept[0]

    async def open_twice():
        async with Session(study.membership) as session:
            job = await planned(session)
            await session.run(job, lambda: asyncio.sleep(0))
            await asyncio.to_thread(eventually, lambda: not any(service.admitted for service in study.services))
            with pytest.raises(BadInput, match=f"{VICTIM}.*replayed"):
                await session.run(job, lambda: asyncio.sleep(0))

    spoil(study, "keys/relayed", keep_then_replay)
    asyncio.run(open_twice())


def test_a_job_that_differs_between_parties_moves_no_data(study):
    received = set()
    spoil(study, "job", in_json(lambda job: job["task"]["options"].update(C=2)))
    with pytest.raises(BadInput, match="got another job"):
        train_watched(study, observer=lambda _party, way, tag, _array: way == "received" and received.add(tag))
    assert received == {"description", "keys/own"}


@pytest.mark.parametrize(
    ("tag", "change", "kind", "cause"),
    [
        ("job", in_bytes(lambda raw: raw[:-9]), BadInput, "the job"),
        ("job", in_json(lambda job: job.update(id="../../key.pem")), BadInput, "the job: id"),
        ("job", in_json(lambda job: job.update(id=new_id())), BadInput, "wrong id"),
        ("job", in_json(lambda job: job.update(study="0" * 64)), Refused, "study.toml differs"),
        ("job", in_json(lambda job: job["task"].update(min_rows=1)), Refused, "min_rows"),
        ("job", in_json(lambda job: job["task"].update(weight="ID")), Refused, "id column"),
        ("job", in_json(lambda job: job["task"]["columns"][0].update(holders=[7])), BadInput, "not in the study"),
        ("keys/all", in_bytes(lambda raw: b"\xff" * 9), BadInput, "cannot be decoded"),
        ("align/pooled", lambda rows: rows + 2**40, BadInput, "outside the table"),
        ("align/positions", lambda positions: positions + 200, BadInput, "outside the table"),
        ("align/positions", np.zeros_like, BadInput, "repeat"),
        ("align/positions", lambda at: np.where(at == at.max(), at, -1), Refused, "min_rows"),
        ("summary/present", np.ones_like, Refused, "min_rows"),
        ("summary/common", lambda common: np.minimum(common, np.array([2**40] * 3 + [1], np.uint64)), Refused, "level"),
        ("summary/pooled", in_json(lambda sent: sent["encoding"]["columns"].pop()), BadInput, "does not fit the job"),
        ("summary/pooled", in_json(lambda sent: sent.update(classes=["x", "y"])), BadInput, "list of classes"),
        ("bound/bits", lambda bits: bits - 9, BadInput, "a bound"),
        ("model/file", in_bytes(lambda raw: raw[:-9]), BadInput, "damaged"),
    ],
)
def test_a_message_of_the_right_form_and_the_wrong_content(study, tag, change, kind, cause):
    spoil(study, tag, change)
    with pytest.raises(kind, match=f"{VICTIM}.*{cause}"):
        train_watched(study)


def in_query(kind, edit):
    return in_json(lambda asked: asked["query"]["kind"] == kind and edit(asked["query"]))


@pytest.mark.parametrize(
    ("tag", "change", "kind", "cause"),
    [
        ("job", in_json(lambda job: job["task"].update(rho=None)), BadInput, "privacy cost"),
        ("job", in_json(lambda job: job["task"].update(rho=1e15)), Refused, "privacy budget"),
        ("align/positions", np.zeros_like, BadInput, "repeat"),
        ("align/positions", lambda at: np.where(at == at.max(), at, -1), Refused, "min_rows"),
        ("sums/query", in_bytes(lambda raw: raw[:-9]), BadInput, "query"),
        ("sums/query", in_query("charge", lambda sent: sent.update(rho=1e9)), Refused, "beyond the cost"),
        ("sums/query", in_query("charge", lambda sent: sent.update(rho=1e-9)), Refused, "no charge pays"),
        ("sums/query", in_query("lengths", lambda sent: sent.update(rho=None)), Refused, "no charge pays"),
        ("sums/query", in_query("lengths", lambda sent: sent.update(rho=1e9)), Refused, "no charge pays"),
        ("sums/query", in_query("spread", lambda sent: sent.update(radius=1e9)), BadInput, "radius"),
        ("sums/query", in_query("gradient", lambda sent: sent["class_weights"].pop()), BadInput, "does not fit"),
        (
            "sums/query",
            in_query("encode", lambda sent: sent["summary"]["encoding"]["columns"].pop()),
            BadInput,
            "does not fit the job",
        ),
        ("sums/numbers", lambda numbers: np.full_like(numbers, 2**32 - 1), BadInput, "finite"),
        ("sums/numbers", lambda numbers: numbers[:-1], BadInput, "query"),
        ("model/file", in_bytes(lambda raw: raw[:-9]), BadInput, "damaged"),
    ],
)
def test_a_private_jobs_message_with_the_wrong_content(study, tag, change, kind, cause):
    spoil(study, tag, change)
    with pytest.raises(kind, match=f"{VICTIM}.*{cause}"):
        train_watched(study, "noisy")


@pytest.mark.parametrize(("part", "kernel"), [("centres", "rbf"), ("intercepts", "linear")])
def test_a_model_with_other_landmarks_or_weights_than_were_trained(study, part, kernel):
    def shift(raw):
        model = Model.from_bytes(raw, "sent")
        predictor = dataclasses.replace(model.predictor, **{part: getattr(model.predictor, part) + 0.01})
        return dataclasses.replace(model, predictor=predictor).to_bytes()

    spoil(study, "model/file", in_bytes(shift))
    options = SvmOptions(kernel=kernel, solver="surrogate", gamma=0.02)
    with pytest.raises(BadInput, match=f"{VICTIM}.*landmarks or weights"):
        asyncio.run(train(study.membership, Request(disclose="exact-model", options=options)))


@pytest.mark.parametrize("job", ["weights", "noisy"])
def test_another_jobs_model(study, job):
    earlier = (study.coordinator / "models" / models(study.coordinator)[0]).read_bytes()
    spoil(study, "model/file", in_bytes(lambda _: earlier))
    with pytest.raises(BadInput, match=f"{VICTIM}.*not this job's"):
        train_watched(study, job)


async def planned(session, job="noisy"):
    task = plan_training(session.membership, await session.describe(), JOBS[job]).task
    return Job(id=new_id(), study=session.study.fingerprint(), task=task)


@pytest.mark.parametrize("job", ["shares", "noisy"])
@pytest.mark.parametrize(
    "step", [Step.SUMMARIZE, Step.NOISY_SUMS, Step.MASKED_PRODUCT, Step.DISCLOSE_LABELS, Step.PUBLISH, Step.SCORE]
)
def test_a_step_out_of_order_or_outside_the_job_sends_nothing(study, step, job):
    async def skip_ahead():
        async with Session(study.membership) as session:

            async def work():
                async with session.step(step) as dealer_end:
                    await dealer_end.channels[0].receive_bytes("anything")

            await session.run(await planned(session, job), work)

    with pytest.raises(BadInput, match=f"while {step}: .* a step out of order"):
        asyncio.run(skip_ahead())


def test_a_private_job_cannot_be_led_into_an_exact_step(study):
    call = Connection.call

    async def astray(connection, step, *args, **options):
        return await call(connection, Step.SUMMARIZE if step == Step.NOISY_SUMS else step, *args, **options)

    study.patch.setattr(Connection, "call", astray)
    with pytest.raises(BadInput, match="a step out of order"):
        train_watched(study, "noisy")


def test_a_step_is_never_run_twice(study):
    """It would send new values under the same masks."""
    call = Connection.call

    async def again(connection, step, *args, **options):
        return await call(connection, Step.MASKED_PRODUCT if step == Step.DISCLOSE_LABELS else step, *args, **options)

    study.patch.setattr(Connection, "call", again)
    with pytest.raises(BadInput, match=r"while multiplying masked cells: .* a step out of order"):
        train_watched(study)


@pytest.mark.parametrize(
    ("raw", "kind", "cause"),
    [
        (b"\xff\xff\xff", BadInput, "cannot be decoded"),
        (wire.Envelope(tile=wire.Tile(tag="job")).SerializeToString(), BadInput, "did not begin with a Start"),
        (
            wire.Envelope(start=wire.Start(protocol_version=PROTOCOL_VERSION, job_id="?")).SerializeToString(),
            Unreachable,
            "not know",
        ),
        (bytes(5 << 20), PpsvmError, VICTIM),
    ],
    ids=["noise", "no start", "unknown job", "over the size limit"],
)
def test_a_call_that_begins_badly(study, raw, kind, cause):
    async def call():
        connection = Connection(study.membership, study.study.parties[0])
        try:
            stream = connection._channel.stream_stream("/ppsvm.v1.Party/Align")(iter([raw]), timeout=30)
            await Call(stream, connection, Step.ALIGN).receive()
        finally:
            await connection.close()

    with pytest.raises(kind, match=cause):
        asyncio.run(call())
