import socket

from ppsvm.simulation import ports


def test_a_port_is_not_picked_again_before_its_daemon_starts(monkeypatch):
    first = ports.free_ports(20)
    assert len(set(first)) == 20
    monkeypatch.setattr(ports, "PORTS", [*first * 100, *ports.PORTS[:200]])
    assert not set(ports.free_ports(20)) & set(first)


def test_a_server_can_listen_on_a_picked_port():
    (port,) = ports.free_ports(1)
    with socket.create_server(("127.0.0.1", port)) as server, socket.create_connection(("127.0.0.1", port)) as client:
        caller, address = server.accept()
        caller.close()
        assert address == client.getsockname()
