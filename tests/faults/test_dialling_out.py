"""Parties that open no port, and the coordinator's one port as strangers meet it."""

import asyncio
import base64
import contextlib
import dataclasses
import http.server
import os
import shutil
import socket
import socketserver
import ssl
import threading

import pytest

from ppsvm_common.net.transport import host_and_port, local_socket
from ppsvm_common.net.tunnel import DAEMON_NAME_BYTES, TAKEN, tls_context
from ppsvm_common.study.config import Member, Membership
from ppsvm_common.study.identity import Identity
from ppsvm_coordinator.daemon.hub import Hub
from ppsvm_coordinator.daemon.hub_door import MOST_STRANGERS
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.server.dial_out import DialOut
from tests.support import daemons
from tests.support.enrolled import Enrolled, halves
from tests.support.private_studies import accuracy, blobs, model_of
from tests.support.rig import usage
from tests.support.studies import run
from tests.support.watched import configure, eventually

LINEAR = "--kernel", "linear", "--dp-epsilon", 3


def enrolled(folder):
    """North dials out and south is dialled. Both have the default policy."""
    return Enrolled(folder, halves(blobs()), allow=None, dialling_out=["north"])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = enrolled(tmp_path_factory.mktemp("study"))
    study.port = host_and_port(study.study.coordinator.address)
    with daemons.running(study.parties) as study.daemons:
        yield study


def trains(study):
    return accuracy(model_of(study.train(*LINEAR)), blobs(seed=1)) > 0.9


def listening_ports(pid):
    sockets = set()
    for descriptor in os.scandir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):  # It has been closed meanwhile.
            sockets.add(os.readlink(descriptor))
    rows = [line.split() for table in ("tcp", "tcp6") for line in open(f"/proc/{pid}/net/{table}")]  # noqa: SIM115
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_both_kinds_share_a_study_and_each_fault_is_named(study):
    failed = study.train(*LINEAR)
    assert failed.code == 4 and failed.err.startswith("error: north") and "ppsvm study serve" in failed.err
    eventually(lambda: "Connection refused" in run("party", "health", study.parties[0]).err)
    assert run("check", study.parties[0]).code == 4
    for _ in range(2):  # The second is a restart, which the party finds by itself.
        with daemons.hub(study.coordinator):
            assert trains(study)
            assert run("party", "health", study.parties[0]).code == run("check", study.coordinator).code == 0
    links = [event["message"] for event in AuditLog(study.parties[0]).read().events if event["event"] == "link"]
    assert sum("has reached" in message for message in links) == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into a daemon")
def test_a_party_that_dials_out_opens_no_port(study):
    assert [len(listening_ports(daemon.pid)) for daemon in study.daemons] == [0, 1]


def answer_to(study, context):
    with socket.create_connection(study.port, 30) as plain, contextlib.suppress(ssl.SSLError, ConnectionError):
        secured = context.wrap_socket(plain)
        secured.sendall(os.urandom(DAEMON_NAME_BYTES))
        return secured.recv(1)
    return b""


def test_only_a_pinned_party_that_dials_out_is_answered(study):
    north, south = map(Membership.load, study.parties)
    key = Identity.generate()
    impostor = dataclasses.replace(north, identity=key, me=Member(name="north", certificate=key.certify("north")))
    nameless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    nameless.check_hostname, nameless.verify_mode = False, ssl.CERT_NONE
    pinned, *others = (tls_context(each, [study.study.coordinator], server=False) for each in (north, south, impostor))
    with daemons.hub(study.coordinator) as hub:
        assert trains(study)
        assert [answer_to(study, context) for context in (pinned, nameless, *others)] == [TAKEN, b"", b"", b""]
        assert trains(study)
        hub.terminate()
        assert hub.stdout.read().count(b"no pinned certificate") == 1 and hub.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into a daemon")
def test_a_flood_of_strangers_takes_bounded_memory_and_keeps_no_party_out(study):
    with daemons.hub(study.coordinator) as hub, contextlib.ExitStack() as flood:
        before = usage(hub.pid)
        for _ in range(3 * MOST_STRANGERS):
            # Each begins a TLS record of the greatest length, and never ends it.
            flood.enter_context(socket.create_connection(study.port, 30)).sendall(b"\x16\x03\x01\x40\x00" + bytes(9000))
        assert trains(study)
        megabytes, descriptors = usage(hub.pid, "VmHWM")
    assert megabytes < before[0] + MOST_STRANGERS / 2 + 30 and descriptors < before[1] + MOST_STRANGERS + 20


def test_a_copy_of_a_partys_folder_cannot_serve_beside_it(study):
    copy = shutil.copytree(study.parties[0], study.root / "copy")
    with daemons.hub(study.coordinator):
        assert trains(study)
        with daemons.running([copy]):
            eventually(lambda: "another daemon has dialled in" in run("party", "health", copy).err)
            logged = (copy / "log.jsonl").read_text().count('"asked"')
            assert trains(study) and (copy / "log.jsonl").read_text().count('"asked"') == logged


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into a daemon")
def test_jobs_that_ask_who_is_there_and_vanish_leave_nothing_open(study):
    with daemons.hub(study.coordinator) as hub:
        assert trains(study)
        before = usage(hub.pid)[1]
        for _ in range(40):
            with socket.socket(socket.AF_UNIX) as job:
                job.connect(f"\0{local_socket(study.coordinator)}")
        assert trains(study)
        eventually(lambda: usage(hub.pid)[1] < before + 10)
    assert not (study.coordinator / "daemon.err").read_text().count("socket.send()")


def first_report(membership, proxy=None, hub=None):
    async def dial():
        reports = asyncio.Queue()
        async with hub.open(membership.study.coordinator.address) if hub else contextlib.nullcontext():
            dialling = asyncio.create_task(DialOut(membership, proxy, reports.put_nowait).run())
            try:
                return await reports.get()
            finally:
                dialling.cancel()

    return asyncio.run(asyncio.wait_for(dial(), 60))


def test_a_party_gives_no_tunnel_to_another_certificate(tmp_path):
    study, key = enrolled(tmp_path), Identity.generate()
    north, me = Membership.load(study.parties[0]), Member(name="coordinator", certificate=key.certify("coordinator"))
    impostor = dataclasses.replace(study.membership, identity=key, me=me)
    assert first_report(north, hub=Hub(study.membership, print)) is None
    assert "not the pinned one" in first_report(north, hub=Hub(impostor, print))


def test_a_malformed_proxy_and_a_server_of_another_kind_are_named(tmp_path):
    study = enrolled(tmp_path)
    north = Membership.load(study.parties[0])
    assert "malformed" in first_report(north, proxy="http://127.0.0..1:3128")

    class Web(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(9999)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with http.server.HTTPServer(host_and_port(study.study.coordinator.address), Web) as stub:
        threading.Thread(target=stub.serve_forever, args=[0.01], daemon=True).start()
        assert 'is not "ppsvm study serve"' in first_report(north)
        stub.shutdown()


def test_a_proxys_refusal_is_quoted_and_its_password_is_not(tmp_path):
    study, heard = enrolled(tmp_path), []

    class Refusing(socketserver.StreamRequestHandler):
        def handle(self):
            heard.extend(iter(self.rfile.readline, b"\r\n"))
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Refusing) as stub:
        threading.Thread(target=stub.serve_forever, args=[0.01], daemon=True).start()
        configure(study.parties[0], proxy=f"http://clinic:s%40m#e[@127.0.0.1:{stub.server_address[1]}")
        with daemons.running(study.parties[:1]):
            eventually(lambda: "403 Forbidden" in run("party", "health", study.parties[0]).err)
        stub.shutdown()
    assert heard[0].startswith(f"CONNECT {study.study.coordinator.address} ".encode())
    assert b"Proxy-Authorization: Basic " + base64.b64encode(b"clinic:s@m#e[") + b"\r\n" in heard
    written = "".join((study.parties[0] / name).read_text() for name in ("log.jsonl", "daemon.err"))
    assert "403" in written and "clinic" not in written


def test_enrolment_refuses_what_could_never_connect(tmp_path):
    study, table = enrolled(tmp_path), ("--table", tmp_path / "north-0.csv")
    cards = [folder / f"{folder.name}.card.toml" for folder in study.parties]
    for words, cause in [
        (("study", "create", tmp_path / "new", *cards, "--split", "horizontal"), "needs an --address"),
        (("party", "init", tmp_path / "new", *table, "--listen", "0.0.0.0:7443"), "needs --address"),
        (("party", "init", tmp_path / "new", *table, "--proxy", "socks5://user:secret@host:1"), "http://HOST:PORT"),
        (("party", "init", tmp_path / "new", *table, "--name", "Coordinator"), "No party may be named"),
        (("study", "serve", study.parties[0]), "not the coordinator's"),
    ]:
        refused = run(*words)
        assert refused.code == 2 and cause in refused.err and "secret" not in refused.err
    assert not (tmp_path / "new").exists()


def test_both_daemons_tell_a_supervisor_when_they_are_ready(tmp_path, monkeypatch):
    study = enrolled(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        supervisor.bind("")
        supervisor.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{supervisor.getsockname()[1:].decode()}")
        with daemons.hub(study.coordinator), daemons.running(study.parties[:1]):
            assert [supervisor.recv(99), supervisor.recv(99)] == [b"READY=1"] * 2
