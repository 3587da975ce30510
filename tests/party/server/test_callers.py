"""Only the pinned coordinator is served, and only with consent."""

import asyncio
import dataclasses

import grpc
import pytest

from ppsvm_common.errors import Refused, Unreachable
from ppsvm_common.net.channel import Channel
from ppsvm_common.options import SvmOptions
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Member, Membership
from ppsvm_common.study.description import Description
from ppsvm_common.study.identity import Identity
from ppsvm_coordinator.connection import Connection
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.server.service import PartyService
from tests.support.studies import LocalStudy, patients


def describe_first_party(study, caller):
    async def call():
        connection = Connection(caller, study.study.parties[0])
        try:
            channel = Channel(await connection.call(Step.DESCRIBE), "party-1")
            return await channel.receive_record("description", Description)
        finally:
            await connection.close()

    return asyncio.run(call())


def stranger(study):
    """Another key under the coordinator's name."""
    identity = Identity.generate()
    me = Member(name="coordinator", certificate=identity.certify("coordinator"))
    return dataclasses.replace(study.membership, identity=identity, me=me)


@pytest.fixture
def study(tmp_path):
    return LocalStudy(tmp_path, patients(90))


def test_only_the_coordinator_is_served(study):
    with study.serving():
        assert describe_first_party(study, study.membership).digests == study.study.digests()
        for caller in stranger(study), Membership.load(study.parties[1]):
            with pytest.raises(Unreachable, match="party-1"):
                describe_first_party(study, caller)
        # The party's own certificate passes TLS, for its health check, and is stopped by the pin.
        with pytest.raises(Refused, match="not its coordinator"):
            describe_first_party(study, Membership.load(study.parties[0]))


@pytest.mark.parametrize("who", ["stranger", "party"])
def test_each_defence_is_what_stops_the_caller(study, monkeypatch, who):
    caller = stranger(study) if who == "stranger" else Membership.load(study.parties[1])
    credentials = grpc.ssl_server_credentials

    def trusting(keys, roots, **options):
        return credentials(keys, roots + caller.me.certificate.encode(), **options)

    # TLS looks a root up by name, and the stranger has taken the coordinator's.
    def trusting_only(keys, _roots, **options):
        return credentials(keys, caller.me.certificate.encode(), **options)

    monkeypatch.setattr(grpc, "ssl_server_credentials", trusting_only if who == "stranger" else trusting)
    with study.serving():
        with pytest.raises(Refused, match="not its coordinator"):
            describe_first_party(study, caller)
        monkeypatch.setattr(PartyService, "may_call", lambda *_: True)
        assert describe_first_party(study, caller).digests == study.study.digests()


def test_without_consent_no_data_moves(study):
    config = study.parties[1] / "party.toml"
    config.write_text(config.read_text().replace('allow = "kernel"', 'allow = "model"'))
    received = set()
    watch = Watch(observer=lambda _party, way, tag, _array: way == "received" and received.add(tag))
    with study.serving():
        with pytest.raises(Refused):
            asyncio.run(train(study.membership, Request(disclose="kernel", options=SvmOptions()), watch))
        refused = study.train("--disclose", "kernel")
    assert received <= {"description", "keys/own"}
    assert refused.code == 3 and "party-2" in refused.err and 'allow = "kernel"' in refused.err
    assert not list(study.coordinator.parent.glob("*/models/*"))


def test_disclosure_is_never_raised_silently(study):
    for flags in ["--solver", "decomposition"], ["--type", "nu-svc"], ["--kernel", "sigmoid"]:
        refused = study.train(*flags)
        assert refused.code == 2 and "--disclose kernel" in refused.err


def test_a_refusal_that_overtakes_the_callers_first_message_is_still_heard(study):
    """Many calls at once make the party answer before the caller has finished writing."""

    async def call_often(caller):
        connection = Connection(caller, study.study.parties[0])

        async def describe():
            await (await connection.call(Step.DESCRIBE)).receive()

        try:
            return await asyncio.gather(*(describe() for _ in range(200)), return_exceptions=True)
        finally:
            await connection.close()

    with study.serving():
        outcomes = asyncio.run(call_often(Membership.load(study.parties[0])))
    assert {type(outcome) for outcome in outcomes} == {Refused}
