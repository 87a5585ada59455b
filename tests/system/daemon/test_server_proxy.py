"""The proxy socket, with headers made by hand."""

import os
import socket
import struct

import pytest
from harness import BATCHRSAD, Daemon, Process, accepts, run
from messages import assert_reported
from wire import Client, Key, acting_as, only_client, outcome, request_frame

TLS, IN_CONNECTION, IN_SESSION = 1, 2, 4
START = b"\r\n\r\n\0\r\nQUIT\n"


def field(kind, value):
    return struct.pack(">BH", kind, len(value)) + value


def tls(name=b"web1", flags=TLS | IN_CONNECTION | IN_SESSION, verify=0, more=b""):
    return field(0x20, struct.pack(">BI", flags, verify) + field(0x22, name) + more)


def header(fields=None, command=0x21):
    body = bytes(12) + (tls() if fields is None else fields)
    return START + struct.pack(">BBH", command, 0x11, len(body)) + body


def remote(daemon, start=None):
    client = Client(daemon.socket.with_name("proxy.sock"))
    client.socket.sendall(header() if start is None else start)
    return client


def config_for(family, ordinary_key, clients="web1, web2"):
    return (
        f"proxy-socket = proxy.sock\nproxy-user = {os.geteuid()}\nusers = {os.geteuid()}\n"
        f"keys = {ordinary_key.key}\n"
        f"[family web]\nkeys = {family.private}\noperations = sign\n"
        f"clients = {clients}\nclients = 0\n"
    )


@pytest.fixture(scope="module")
def server(module_folder, family, ordinary_key):
    with Daemon(module_folder, config=config_for(family, ordinary_key)) as daemon:
        yield daemon


@pytest.mark.sanitize
def test_a_named_client_gets_its_section_and_no_more(server, family, ordinary_key):
    granted, other = Key(family[0].key), Key(ordinary_key.key)
    with remote(server) as client:
        granted.check_signature(client.call(granted.sign()))
        assert client.ask(granted.decrypt(granted.encrypt(b"x"))) == "not_permitted"
        assert client.ask(other.sign()) == "unknown_key"
        assert client.ask({"reload": {}}) == "not_permitted"
        assert client.ask({"list_keys": {"details": True}}) == "not_permitted"
        assert client.ask({"list_keys": {"family_of": other.id}}) == "unknown_key"
        assert len(client.list_keys()) == len(family.members)
        status = client.call({"get_status": {}}).status
    assert [shown.keys for shown in status.families] == [len(family.members)]
    assert (status.daemon.client, status.daemon.connections) == ("web1", 0)
    assert not status.daemon.HasField("work")
    assert_reported(server.log(), "not permitted", "reload", "'web1'")


def test_a_section_of_clients_grants_nothing_to_local_users(server, family):
    with Client(server.socket) as client:
        assert client.ask(Key(family[0].key).sign()) == "not_permitted"


@pytest.mark.parametrize("name", [b"root", b"web", b"WEB1", b"web1, web2", b"web1\n"])
def test_any_other_name_gets_nothing(server, family, name):
    with remote(server, header(tls(name))) as client:
        assert client.ask(Key(family[0].key).sign()) == "not_permitted"
        assert client.list_keys() == []


def test_an_open_config_is_closed_to_remote_callers(start_daemon, ordinary_key):
    config = f"proxy-socket = proxy.sock\nproxy-user = {os.geteuid()}\n"
    daemon = start_daemon(keys=[ordinary_key.key], config=config)
    with remote(daemon) as client:
        assert client.ask(Key(ordinary_key.key).sign()) == "not_permitted"
        assert not client.call({"get_status": {}}).status.families


@pytest.mark.sanitize
def test_a_header_may_come_in_pieces_or_from_a_resumed_session(server, family):
    key = Key(family[0].key)
    with remote(server, b"") as client, Client(server.socket) as local:
        for byte in header(field(4, b"pad") + tls(flags=TLS | IN_SESSION)):
            client.socket.sendall(bytes([byte]))
            local.status()
        key.check_signature(client.call(key.sign()))


BAD_STARTS = {
    "no client certificate": header(tls(flags=TLS)),
    "failed verification": header(tls(verify=10)),
    "tells of no TLS": header(b""),
    "no common name": header(tls(b"")),
    "zero byte": header(tls(b"web1\0.example")),
    "over 64 bytes": header(tls(b"w" * 65)),
    "malformed": header(tls(more=field(0x22, b"web2"))),
    "is malformed": header(tls() + tls()),
    "header is malformed": header(tls()[:-1]),
    "stands for no client": header(command=0x20),
    "over 4 KiB": START + b"\x21\x11\xff\xff",
    "no PROXY v2 header": b"",
}


@pytest.mark.parametrize("cause", BAD_STARTS)
def test_a_bad_header_closes_the_connection(start_daemon, small_family, ordinary_key, cause):
    daemon = start_daemon(config=config_for(small_family, ordinary_key))
    with remote(daemon, BAD_STARTS[cause] + request_frame(1, list_keys={})) as client:
        assert client.receive() is None
    assert cause in daemon.log()


def test_a_header_on_the_local_socket_is_no_frame(server):
    with Client(server.socket) as client:
        client.socket.sendall(header() + request_frame(1, list_keys={}))
        assert client.receive() is None


def test_a_reload_revokes_a_client_that_is_connected(start_daemon, family, ordinary_key):
    daemon = start_daemon(config=config_for(family, ordinary_key))
    request = Key(family[0].key).sign()
    with remote(daemon) as first, remote(daemon, header(tls(b"web2"))) as second:
        assert (first.ask(request), second.ask(request)) == ("none", "none")
        daemon.config_path.write_text(config_for(family, ordinary_key, "web2"))
        daemon.cli("reload")
        assert (first.ask(request), second.ask(request)) == ("not_permitted", "none")


def test_a_revoked_client_loses_a_retiring_key_too(
    start_daemon, family, small_family, ordinary_key
):
    daemon = start_daemon(config=config_for(family, ordinary_key))
    request = Key(family[0].key).sign()
    with remote(daemon) as first, remote(daemon, header(tls(b"web2"))) as second:
        daemon.config_path.write_text(config_for(small_family, ordinary_key, "web2"))
        daemon.cli("reload")
        assert (first.ask(request), second.ask(request)) == ("not_permitted", "none")


def test_a_section_with_its_last_client_revoked_stays_closed(start_daemon, family, ordinary_key):
    config = config_for(family, ordinary_key, "").replace("clients = 0\n", "")
    daemon = start_daemon("--socket-mode", "0666", config=config)
    assert daemon.status()["socket_problem"] == ""
    request = Key(family[0].key).sign()
    with Client(daemon.socket) as local, remote(daemon) as revoked:
        assert (local.ask(request), revoked.ask(request)) == ("not_permitted", "not_permitted")
    daemon.config_path.write_text(config.replace("clients = \n", ""))
    assert "names callers" in daemon.cli("reload").stderr


def test_clients_with_no_socket_get_a_warning(start_daemon, ordinary_key):
    daemon = start_daemon(config=f"[family web]\nkeys = {ordinary_key.key}\nclients = web1\n")
    daemon.wait_for_log("enable batchrsad-proxy.socket")
    assert "enable batchrsad-proxy.socket" in daemon.cli("reload").stderr


def test_connections_are_shared_by_name(start_daemon, family, ordinary_key):
    daemon = start_daemon("--max-connections", 6, config=config_for(family, ordinary_key))
    request = Key(family[0].key).sign()
    with only_client(daemon) as client:
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive() is None
    hoard = [remote(daemon) for _ in range(6)]
    assert {client.ask(request) for client in hoard} == {"none"}
    with remote(daemon, header(tls(b"web2"))) as client:
        assert client.ask(request) == "none"
    assert_reported(daemon.log(), "closed", "'web1'")
    for client in hoard:
        client.socket.close()


@pytest.mark.root
def test_only_the_proxy_user_may_connect(server):
    path = server.socket.with_name("proxy.sock")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o666)
    with acting_as(65534, 65534):
        stranger = Client(path)
    path.chmod(0o600)
    with stranger:
        refusal = stranger.receive()
        assert (refusal.id, outcome(refusal)) == (0, "not_permitted")
        assert "proxy-user only" in refusal.message


def test_systemd_hands_it_over_by_name(folder, family):
    key = Key(family[0].key)
    config = folder / "config"
    config.write_text(
        f"socket = local.sock\nproxy-user = {os.geteuid()}\n"
        f"[family web]\nkeys = {family.private}\nclients = web1\n"
    )
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "proxy.sock"))
        listener.listen()
        line = f'LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=proxy exec "$@" 3<&{listener.fileno()}'
        command = ("bash", "-c", line, "bash", BATCHRSAD, "-c", config)
        with Process(*command, log_path=folder / "log", pass_fds=[listener.fileno()]):
            with Client(folder / "proxy.sock") as client:
                client.socket.sendall(header())
                key.check_signature(client.call(key.sign()))
            assert accepts(folder / "local.sock")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clients = web1", "belongs in a [family] section"),
        ("[family a]\nkeys = k\nclients = " + "w" * 65, "at most 64 bytes"),
        ("proxy-user = 0\nsocket = s\nproxy-socket = s", "another path"),
    ],
)
def test_a_wrong_config_is_refused(folder, text, cause):
    (folder / "config").write_text(text)
    result = run(BATCHRSAD, "-t", "-c", folder / "config", check=False)
    assert result.returncode == 1
    assert cause in result.stderr
