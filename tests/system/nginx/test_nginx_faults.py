"""nginx outlasts vanishing clients, reloads, storms, and a daemon that dies or hangs."""

import contextlib
import hashlib
import re
import select
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import harness
import nginx
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness import NGINX_BUILD, free_port
from nginx import PAGE, batching, certificate, server
from nginx_site import PATIENT, Site, assert_fails, require_openssl
from tls_client import (
    ALERT_RECORD,
    HANDSHAKE_RECORD,
    KINDS,
    Handshake,
    Load,
    client_hello,
    connect,
    context,
    dial,
    get,
    reset,
    say_hello,
    visit,
)

pytest_plugins = ["nginx_fixtures"]


@pytest.fixture
def site(folder, family, start_nginx):
    made = Site(folder, family, start_nginx)
    yield made
    made.daemon.close()


def key_id(issued):
    public = issued.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(public).hexdigest()


def read_to_end(raw):
    with raw:
        return b"".join(iter(lambda: raw.recv(65536), b""))


def wait_for_descriptor_count(pid, max_count):
    """A worker may not have seen the last client's close yet."""
    harness.wait_until(lambda: harness.descriptors(pid) <= max_count, f"{max_count} descriptors")


def test_hundreds_wait_while_other_requests_are_served(site):
    site.start(PATIENT)
    with connect(site.port, site.tls) as established:
        site.hang_daemon()
        clients = [Handshake(site.port, site.tls) for _ in range(400)]
        site.wait_for_waiting(400)
        assert len(site.fibers()) >= 390 or nginx.uses_aws_lc()
        assert get(established) == PAGE
    site.wake_daemon()
    for client in clients:
        client.finish()
    assert site.errors() == []


@require_openssl("fibers")
def test_later_bursts_make_no_new_fibers(site):
    """glibc never frees the shadow stack of a context."""
    site.start(PATIENT)

    def burst():
        site.hang_daemon()
        clients = site.paused_handshakes()
        site.wake_daemon()
        for client in clients:
            client.finish()
        site.wait_for_idle_fibers()
        return set(site.fibers())

    first = burst()
    assert first
    assert burst() == first


def test_key_exchange_sent_with_the_hello_does_not_block(site):
    site.start(PATIENT)
    earlier = Handshake(site.port, site.contexts[2])
    flight = earlier.next_flight(send=False)
    site.hang_daemon()
    with earlier.raw, dial(site.port) as raw:
        raw.sendall(client_hello("key-exchange") + flight)
        site.wait_for_waiting(1)
    site.wait_for_waiting(0)


def test_thousands_of_clients_vanish_while_they_wait(site):
    site.start(PATIENT, log_level="notice")
    site.assert_serves()
    worker = site.nginx.worker

    def vanish(rounds):
        for _ in range(rounds):
            site.hang_daemon()
            clients = [client.raw for client in site.paused_handshakes()]
            for port in (site.port, site.stream_port):
                clients += [say_hello(port, kind) for kind in ("tls1.3", "ecdhe") * 50]
            site.wait_for_waiting(len(clients))
            for number, raw in enumerate(clients):
                # The first half are forgotten by then. For the rest, it races with the answer.
                if number == len(clients) // 2:
                    site.wake_daemon()
                reset(raw) if number % 3 else raw.close()
            site.wait_for_waiting(0)
        site.wait_for_idle_fibers()
        return harness.descriptors(worker), harness.resident_bytes(worker)

    descriptors, memory = vanish(2)
    _, memory_after = vanish(12)
    wait_for_descriptor_count(worker, descriptors)
    # A handshake holds about 100 KB, so one leak in a hundred would show.
    assert memory_after - memory < 2 << 20 or nginx.is_sanitized()
    site.assert_serves()
    assert site.nginx.worker == worker
    assert site.errors() == []


def test_thousands_of_clients_time_out_and_their_answers_come_late(site):
    site.start(PATIENT, http="client_header_timeout 100ms;", stream="ssl_handshake_timeout 100ms;")
    worker = site.nginx.worker

    def time_out(rounds):
        for _ in range(rounds):
            site.hang_daemon()
            for raw in [say_hello(port) for port in (site.port, site.stream_port) * 200]:
                with contextlib.suppress(ConnectionResetError):
                    read_to_end(raw)
            site.wake_daemon()
        site.wait_for_idle_fibers()
        return harness.descriptors(worker), harness.resident_bytes(worker)

    descriptors, memory = time_out(1)
    _, memory_after = time_out(5)
    site.nginx.wait_for_log("client timed out", count=1000)
    wait_for_descriptor_count(worker, descriptors)
    # How many wait at once varies, so the heap may keep one round's worth, at 100 KB each.
    assert memory_after - memory < 400 * 100_000 or nginx.is_sanitized()
    assert site.nginx.worker == worker
    assert site.errors() == []


def test_reloads_under_load(site):
    site.start(PATIENT, workers=2)
    with Load(site.port, site.contexts * 2) as load:
        for _ in range(8):
            load.sample()
            site.nginx.reload()
        load.sample()
    site.nginx.wait_for_old_workers()
    assert site.errors() == []


def test_old_worker_finishes_its_waiting_handshakes(site):
    site.start(PATIENT)
    site.hang_daemon()
    clients = site.paused_handshakes()
    site.nginx.reload()
    site.wake_daemon()
    for client in clients:
        client.finish()
    site.nginx.wait_for_old_workers()


def test_shutdown_timeout_ends_waiting_handshakes(site):
    site.start(PATIENT, main="worker_shutdown_timeout 50ms;")
    site.hang_daemon()
    clients = site.paused_handshakes()
    site.nginx.reload()
    site.nginx.wait_for_old_workers()
    for client in clients:
        assert_fails(client)


def test_requests_in_flight_survive_a_killed_daemon(site):
    site.start(PATIENT)
    site.assert_serves()
    worker = site.nginx.worker
    site.hang_daemon()
    clients = site.paused_handshakes()
    site.daemon.kill()
    site.daemon.start()
    for client in clients:
        client.finish()
    assert site.nginx.worker == worker


def test_daemon_killed_again_and_again_under_load(site):
    site.start(PATIENT)
    with Load(site.port, site.contexts * 2) as load:
        for _ in range(3):
            load.sample()
            site.daemon.kill()
            site.daemon.start()
        load.sample()
    assert site.errors() == []


def test_nginx_starts_before_the_daemon(site):
    site.start(PATIENT, daemon=False)
    clients = site.paused_handshakes()
    site.daemon.start()
    for client in clients:
        client.finish()
    assert site.errors() == []


def assert_logged_once_and_counted(site, failures, cause):
    site.nginx.stop()
    first, *counts = site.errors()
    assert re.search(f"batchrsa: handshake failed: .*{cause}", first)
    # For http and for stream, one line for each ten seconds, should the machine be that slow.
    assert len(counts) <= 7
    counted = [re.search(r"batchrsa: (?:(\d+) more )?handshakes? failed", line) for line in counts]
    assert 1 + sum(int(found[1] or 1) for found in counted) == failures


def test_hung_daemon_fails_handshakes_at_the_timeout(site):
    patient = free_port()
    site.start("batchrsa_timeout 500ms;", http=site.patient_server(patient))
    site.hang_daemon()
    started = time.monotonic()
    clients = [Handshake(site.port, tls) for tls in site.contexts * 20]
    for client in clients[2::3]:
        client.next_flight()
    assert_fails(clients[0])
    assert time.monotonic() - started >= 0.49
    for client in clients[1:]:
        assert_fails(client)
    site.wake_daemon()
    site.assert_serves(patient)
    assert_logged_once_and_counted(site, len(clients), "batchrsa_timeout")


def test_overloaded_daemon(site):
    site.daemon.command += ["--policy", "fixed", "--batch", "8", "--timeout", "1s"]
    site.daemon.config_path.write_text("max-queued = 4\n")
    # A client that held requests back would wait out these ten minutes.
    site.start(PATIENT)
    site.hang_daemon()
    clients = [say_hello(site.port) for _ in range(40)]
    site.wait_for_waiting(40)
    site.wake_daemon()
    site.nginx.wait_for_log("overloaded")
    site.wait_for_waiting(0)
    for raw in clients:
        with raw:
            assert raw.recv(1)
    site.nginx.stop()
    # The daemon keeps some of its queue for other users.
    refused = site.nginx.log().count("handshake rejected")
    assert 36 <= refused < 40
    assert_logged_once_and_counted(site, refused, "overloaded")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("absent", "batchrsa_socket"),
        ("other keys", "not loaded"),
        pytest.param("closed socket", '"user"', marks=pytest.mark.root),
    ],
)
def test_log_names_the_site_the_key_and_the_cause(site, small_family, fault, cause):
    member = site.root.issue_member(small_family[0]) if fault == "other keys" else site.members[0]
    site.members = [member]
    other_port = free_port()
    timeout = PATIENT if fault == "other keys" else "batchrsa_timeout 100ms;"
    variable = SimpleNamespace(crt=member.crt, ref=f"{member.ref}$ssl_client_serial")
    other = server(
        other_port, "server_name other.test;", batching(site.daemon.socket, [variable]), timeout
    )
    site.start(timeout, http=other, daemon=fault != "absent")
    if fault == "closed socket":
        site.daemon.socket.chmod(0o660)
    for port in (site.port, site.stream_port, other_port):
        for client in [Handshake(port, site.tls) for _ in range(3)]:
            assert_fails(client)
    site.nginx.stop()
    config = site.nginx.config_path.read_text().splitlines()
    lines = [line for line in site.errors() if "handshake failed" in line]
    for line, port in zip(lines, (site.port, site.stream_port, other_port), strict=True):
        number = int(re.search(f" in {site.nginx.config_path}:(\\d+), ", line)[1])
        assert f":{port} " in config[number]
        assert str(member.ref) in line
        assert key_id(member.certificate) in line
        assert str(site.daemon.socket) in line
        assert cause in line
    assert "other.test" in lines[2]
    assert "/CN=localhost" in lines[2]
    assert sum(" 2 more " in line for line in site.errors()) == 3


def test_log_names_each_missing_member(site, small_family):
    missing = [site.root.issue_member(member) for member in small_family.members[:2]]
    site.members = [site.members[0], *missing]
    site.start(PATIENT)
    assert visit(site.port, site.tls).page == PAGE
    for member in missing:
        assert_fails(Handshake(site.port, site.tls))
        assert str(member.ref) in site.errors()[-1]
        assert key_id(member.certificate) in site.errors()[-1]


def test_storm_is_refused_before_any_key_exchange(site, ordinary_key):
    plain_key_port = free_port()
    off = server(plain_key_port, certificate(ordinary_key.crt, ordinary_key.key))
    site.start(PATIENT, "batchrsa_max_waiting 50;", http=off)
    session = visit(site.port, site.tls).session
    with connect(site.port, site.tls) as established:
        site.hang_daemon()
        admitted = [Handshake(site.port, site.tls) for _ in range(50)]
        site.wait_for_waiting(50)
        storm = [
            say_hello(port, kind) for port in (site.port, site.stream_port) * 50 for kind in KINDS
        ]
        assert get(established) == PAGE
        # An alert, with no ServerHello before it.
        assert {read_to_end(raw)[:1] for raw in storm} == {ALERT_RECORD}
        assert site.waiting() == 50
        assert get(established) == PAGE
    assert visit(site.port, site.tls, session=session).resumed
    assert visit(plain_key_port, context(ordinary_key.crt)).page == PAGE
    site.wake_daemon()
    for client in admitted:
        client.finish()
    site.assert_serves()
    assert_logged_once_and_counted(site, len(storm), r"batchrsa_max_waiting\D+50\b")


def test_default_bound_leaves_half_the_connections_free(site):
    site.start(PATIENT, connections=64)
    site.hang_daemon()
    admitted = [say_hello(site.port) for _ in range(32)]
    site.wait_for_waiting(32)
    assert read_to_end(say_hello(site.port))[:1] == ALERT_RECORD
    site.wake_daemon()
    for raw in admitted:
        with raw:
            assert raw.recv(1) == HANDSHAKE_RECORD


def test_key_exchanges_admitted_together_are_still_bounded(site):
    site.start(PATIENT, "batchrsa_max_waiting 2;")
    site.hang_daemon()
    clients = [Handshake(site.port, site.contexts[2]) for _ in range(4)]
    flights = [client.next_flight(send=False) for client in clients]
    for number, (client, flight) in enumerate(zip(clients, flights, strict=True), start=1):
        client.raw.sendall(flight)
        site.wait_for_waiting(min(number, 2))
    for client in clients[2:]:
        assert_fails(client)
    site.wake_daemon()
    for client in clients[:2]:
        client.finish()


@pytest.mark.parametrize("names", ["fixed", "variable, ECDSA first", "variable, ECDSA last"])
def test_storm_spares_clients_that_accept_ecdsa(site, names):
    rsa, ecdsa = site.members[0], site.root.issue_ecdsa()
    site.members.append(ecdsa)
    if names != "fixed":
        pairs = (ecdsa, rsa) if names.endswith("first") else (rsa, ecdsa)
        # With no client certificate, this variable is empty.
        site.members = [
            SimpleNamespace(crt=f"{pair.crt}$ssl_client_serial", ref=pair.ref) for pair in pairs
        ]
    site.start(PATIENT, "batchrsa_max_waiting 1;")
    site.hang_daemon()
    admitted = Handshake(site.port, site.contexts[1])
    site.wait_for_waiting(1)
    ciphers = ["ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"]
    # AWS-LC has no callback between loading certificates by variable and selecting a cipher.
    either = ":".join(reversed(ciphers) if nginx.uses_aws_lc() and names != "fixed" else ciphers)
    for tls in (site.tls, context(site.root.crt, kind="ecdhe", ciphers=either)):
        assert visit(site.port, tls).exponent is None
    # One that is admitted so and then leaves was not refused.
    with say_hello(site.port) as leaving:
        assert leaving.recv(1) == HANDSHAKE_RECORD
        leaving.shutdown(socket.SHUT_WR)
        read_to_end(leaving)
    assert site.errors() == []
    assert read_to_end(say_hello(site.port, "ecdhe"))[:1] == ALERT_RECORD
    site.wake_daemon()
    admitted.finish()


def test_level_triggered_events(site):
    site.start(PATIENT, main=f"load_module {NGINX_BUILD}/tests/ngx_level_events_module.so;")
    site.hang_daemon()
    clients = site.paused_handshakes()
    descriptors = Path(f"/proc/{site.nginx.worker}/fdinfo").iterdir()
    masks = re.findall(r"events: +(\w+)", "".join(path.read_text() for path in descriptors))
    edge_triggered = [mask for mask in masks if int(mask, 16) & select.EPOLLET]
    assert len(edge_triggered) < len(clients)  # nginx's own eventfds remain
    # Not a key exchange: poll hears nothing of a client whose next record lies unread.
    reset(clients.pop(0).raw)
    site.wait_for_waiting(len(clients))
    site.wake_daemon()
    for client in clients:
        client.finish()
    site.assert_serves()


def test_failures_under_early_data_are_not_critical(site):
    """nginx has a second way into the handshake for it, which knows no rejected handshakes."""
    patient = free_port()
    site.start("batchrsa_timeout 200ms;", http="ssl_early_data on;" + site.patient_server(patient))
    site.hang_daemon()
    vanishing = say_hello(patient)
    site.wait_for_waiting(1)
    reset(vanishing)
    for client in [Handshake(site.port, tls) for tls in site.contexts[:2]]:
        assert_fails(client)
    assert "[crit]" not in site.nginx.log()
    assert_logged_once_and_counted(site, 2, "batchrsa_timeout")
