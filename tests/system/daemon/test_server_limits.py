"""Each limit refuses clearly, and leaves the other clients served."""

import contextlib
import resource
import select
import signal

import pytest
from harness import SANITIZED
from messages import assert_reported, find_lines
from wire import HOLD, Key, assert_signs, only_client, outcome, request_frame

pytestmark = pytest.mark.sanitize

MIB = 1 << 20
OPERATOR_CONNECTIONS = 4  # the tests run as the daemon's user


@pytest.fixture(scope="module")
def key(family):
    return Key(family[0].key)


def assert_refused(client, cause):
    refusal = client.receive()
    assert (refusal.id, outcome(refusal)) == (0, "overloaded")
    assert cause in refusal.message
    assert client.receive() is None


def stuff(client, witness):
    """Asks for long answers and reads none, until the daemon stops reading. Returns how many."""
    request = request_frame(1, list_keys={})
    client.socket.setblocking(False)
    sent = 0
    while select.select([], [client.socket], [], 0)[1]:
        sent += client.socket.send(request * 400)
        witness.status()
        assert sent < 4 * MIB, "the daemon never stopped reading"
    client.socket.setblocking(True)
    return sent // len(request)


def test_connections(start_daemon, family, key, connect):
    daemon = start_daemon("--max-connections", 3, keys=[family[0].key])
    with only_client(daemon) as client:
        *served, excess = connect(daemon, 3 + OPERATOR_CONNECTIONS)
        assert_refused(excess, "max-connections")
        key.check_signature(served[-1].call(key.sign()))
        assert client.status().connections_refused == 1
        served[0].socket.close()
        daemon.wait_for(lambda: client.status().connections == len(served), "room")
        assert_signs(daemon, key)
    assert "refused a connection: max-connections" in daemon.log()


def test_running_out_of_descriptors_leaves_reloads_working(start_daemon, family, key, connect):
    daemon = start_daemon(keys=[family.private], prefix=["prlimit", "--nofile=64"])
    with only_client(daemon) as client:
        assert_refused(connect(daemon, 100)[-1], "out of file descriptors")
        key.check_signature(client.call(key.sign()))
        report = client.call({"reload": {}}).reload_report
        assert (report.keys, report.problem_count) == (8, 0)


def test_with_no_descriptor_at_all_a_client_is_still_told(start_daemon, family, key, connect):
    daemon = start_daemon(keys=[family[0].key])
    with only_client(daemon) as client:
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        crowd = connect(daemon, 40)
        crowd[-1].status()
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (40, limits[1]))
        for late in connect(daemon, 3):
            assert_refused(late, "out of file descriptors")
        key.check_signature(client.call(key.sign()))
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        assert_signs(daemon, key)


def test_5000_idle_connections(start_daemon, family, key, connect):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 5200:
        pytest.skip("the hard limit on descriptors is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    daemon = start_daemon(keys=[family[0].key])
    with only_client(daemon) as client:
        before = daemon.resident_bytes()
        for idle in connect(daemon, 5000):
            idle.send({})
            assert outcome(idle.receive()) == "unsupported"
        assert client.status().connections == 5001
        assert SANITIZED or daemon.resident_bytes() - before < 5000 * 1024
        assert_signs(daemon, key)


def test_requests_in_flight_on_one_connection(start_daemon, family, key, connect):
    daemon = start_daemon(*HOLD, "--max-in-flight", 10, keys=[family.private])
    greedy, other = connect(daemon, 2)
    ids = greedy.send_all([key.sign()] * 15)
    for refusal in greedy.receive_all(ids[10:]):
        assert outcome(refusal) == "overloaded"
        assert "max-in-flight" in refusal.message
    other.send(key.sign())
    assert other.status().queued == 11


def test_a_flood_leaves_room_for_its_users_other_connections(start_daemon, family, key, connect):
    daemon = start_daemon(*HOLD, "--max-queued", 48, keys=[family.private])
    flood, other = connect(daemon, 2)
    ids = flood.send_all([key.sign()] * 1000)
    assert {outcome(response) for response in flood.receive_all(ids[42:])} == {"overloaded"}
    other.send(key.sign())
    assert other.status().queued == 43
    *admitted, excess = connect(daemon, 5)
    for client in admitted:
        client.send(key.sign())
        client.status()
    assert excess.ask(key.sign()) == "overloaded"
    assert other.status().queued == 47


def test_a_client_is_served_ahead_of_anothers_flood(start_daemon, family, key, connect):
    slow = ("--workers", 1, "--kernel", "gmp", "--overload-wait", 0, "--max-in-flight", 16000)
    daemon = start_daemon(*slow, "--max-unsent", "8M", keys=[family.private])
    flood, other = connect(daemon, 2)
    flood.send_all([key.sign()] * 14000)  # the socket holds under 4000, so the rest are queued
    key.check_signature(other.call(key.sign()))
    assert other.status().queued > 4000


def test_a_flood_of_listings_takes_turns_with_others(start_daemon, family, key, connect):
    daemon = start_daemon(config=f"[family a]\nkeys = {family.private}\nusers = 61234\n")
    flood, other = connect(daemon, 2)
    for client in (other, flood):
        client.status()
    daemon.suspend()
    ids = flood.send_all([{"list_keys": {}}] * 1000 + [key.sign()])
    other.send({"get_status": {}})
    daemon.signal(signal.SIGCONT)
    assert not any(count.value for count in other.receive().status.daemon.errors)
    assert outcome(flood.receive_all(ids)[-1]) == "not_permitted"


def test_long_labels_are_bounded(start_daemon, family, key, connect):
    daemon = start_daemon(*HOLD, keys=[family.private])
    other, *crowd, last = connect(daemon, 6)
    long = key.decrypt(bytes(key.size), label=bytes(16000))
    for client in crowd:
        client.send_all([long] * 50)
        client.status()
    last.send_all([long] * 50)
    assert "labels" in last.receive().message
    other.send(key.decrypt(bytes(key.size), label=b"short"))
    assert other.status().queued == 4 * MIB * 7 // 8 // 16000 + 2


def test_a_client_that_does_not_read_is_paused_and_loses_none(start_daemon, family, key, connect):
    daemon = start_daemon(keys=[family.private])
    deaf, other = connect(daemon, 2)
    other.list_keys()
    before = daemon.resident_bytes()
    asked = stuff(deaf, other)
    assert SANITIZED or daemon.resident_bytes() - before < 4 * MIB
    key.check_signature(other.call(key.sign()))
    assert all(len(deaf.receive().key_list.keys) == 8 for _ in range(asked))
    assert other.status().connections_dropped == 0


def test_stalled_connections_are_closed_and_idle_ones_are_not(start_daemon, family, key, connect):
    daemon = start_daemon("--stall-timeout", "200ms", keys=[family.private])
    idle, half, deaf = connect(daemon, 3)
    idle.status()
    half.socket.sendall(request_frame(1, **key.sign())[:-1])
    deaf.send_all([{"list_keys": {}}] * 1000)
    assert half.receive() is None
    daemon.wait_for(lambda: find_lines(daemon.log(), "not read", "stall-timeout"), "a log line")
    assert_reported(daemon.log(), "frame", "stall-timeout")
    assert idle.status().connections_dropped == 2


def test_a_reload_shortens_a_stall_that_has_begun(start_daemon, family, connect):
    daemon = start_daemon(keys=[family[0].key], config="stall-timeout = 1h\n")
    (half,) = connect(daemon, 1)
    half.socket.sendall(request_frame(1, get_status={}) + b"\0")
    half.receive()
    daemon.config_path.write_text("stall-timeout = 200ms\n")
    daemon.cli("reload")
    assert half.receive() is None


def test_trickling_a_frame_does_not_put_off_the_timeout(start_daemon, family, connect):
    daemon = start_daemon("--stall-timeout", "100ms", keys=[family[0].key])
    (slow,) = connect(daemon, 1)
    slow.socket.sendall(b"\0\0\x40\0")

    def dropped():
        with contextlib.suppress(ConnectionError):
            slow.socket.send(b"\0")
        return "within stall-timeout" in daemon.log()

    daemon.wait_for(dropped, "the connection to be closed")


def test_half_sent_frames_are_bounded_in_all(start_daemon, family, key, connect):
    daemon = start_daemon("--max-buffered", "1M", keys=[family[0].key])
    whole = request_frame(1, **key.decrypt(bytes(key.size), label=bytes(16000)))
    other, *crowd = connect(daemon, 201)
    for client in crowd:
        client.status()
        client.socket.sendall(whole[:-1])
    daemon.wait_for(lambda: other.status().connections_dropped >= 200 - MIB // 16000, "drops")
    assert crowd[0].receive() is None
    crowd[-1].socket.sendall(whole[-1:])
    assert outcome(crowd[-1].receive()) == "decrypt_failed"
    key.check_signature(other.call(key.sign()))


def test_unread_answers_are_bounded_in_all(start_daemon, family, key, connect):
    daemon = start_daemon("--max-buffered", "2M", keys=[family.private])
    other, *crowd = connect(daemon, 31)
    for client in crowd:
        client.send_all([{}] * 8000)  # each is answered with an error, far longer than itself
    daemon.wait_for(lambda: other.status().connections_dropped >= 10, "drops")
    assert "max-buffered is reached" in daemon.log()
    key.check_signature(other.call(key.sign()))
