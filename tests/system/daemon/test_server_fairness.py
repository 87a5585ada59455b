"""No user can take the daemon from another, however many connections it opens."""

import signal

import pytest
from messages import assert_reported
from wire import HOLD, Key, outcome, request_frame

pytestmark = [pytest.mark.sanitize, pytest.mark.root]

GREEDY, MODEST, THIRD = 61234, 61235, 61236
OPEN = ("--socket-mode", "0666")


@pytest.fixture(scope="module")
def key(family):
    return Key(family[0].key)


@pytest.mark.parametrize("limit", ["max-connections", "descriptors"])
def test_idle_connections_keep_nobody_out(start_daemon, family, key, connect, limit):
    config = f"[family a]\nkeys = {family[0].key}\nusers = {MODEST}\n"
    if limit == "descriptors":
        daemon = start_daemon(*OPEN, config=config, prefix=["prlimit", "--nofile=72"])
    else:
        daemon = start_daemon(*OPEN, "--max-connections", 40, config=config)
    (watcher,) = connect(daemon, 1)
    daemon.wait_for(lambda: watcher.status().connections == 1, "the probe to close")
    first, *_, excess = connect(daemon, 40, GREEDY)
    assert (excess.receive().id, watcher.status().connections) == (0, 40)

    modest = connect(daemon, 19, MODEST)
    for client in modest:
        key.check_signature(client.call(key.sign()))
    assert_reported(first.receive().message, "connections", "the most")

    # They are even now, and neither can take from the other.
    for uid in (GREEDY, MODEST):
        assert outcome(connect(daemon, 1, uid)[0].receive()) == "overloaded"
    assert {client.ask(key.sign()) for client in modest} == {"none"}


def test_a_flood_on_many_connections_leaves_room_in_the_queue(start_daemon, family, key, connect):
    daemon = start_daemon(*OPEN, *HOLD, "--max-queued", 256, keys=[family.private])
    for client in connect(daemon, 300, GREEDY):
        client.send_all([key.sign(), {"get_status": {}}])
        client.receive()
    (modest,) = connect(daemon, 1, MODEST)
    assert modest.status().queued == 252
    modest.send_all([key.sign()] * 2)
    assert modest.status().queued == 254


@pytest.mark.parametrize("same_key", [True, False])
def test_a_user_is_served_ahead_of_a_flood(start_daemon, family, ordinary_key, connect, same_key):
    slow = ("--workers", 1, "--kernel", "gmp", "--overload-wait", 0)
    daemon = start_daemon(*OPEN, *slow, keys=[family.private, ordinary_key.key])
    flooded = Key(ordinary_key.key)
    own = flooded if same_key else Key(family[0].key)
    flood = connect(daemon, 1000, GREEDY)
    (modest,) = connect(daemon, 1, MODEST)
    for client in flood:
        client.send_all([flooded.sign()] * 8)  # each within its connection's window
    daemon.wait_for(lambda: modest.status().queued > 5000, "the flood to be queued")
    own.check_signature(modest.call(own.sign()))
    assert modest.status().queued > 2000


def test_users_take_turns_at_being_read(start_daemon, family, connect):
    daemon = start_daemon(*OPEN, keys=[family[0].key])
    flood = connect(daemon, 50, GREEDY)
    (modest,) = connect(daemon, 1, MODEST)
    for client in (modest, *flood):
        client.status()
    daemon.suspend()
    ids = [client.send_all([{}] * 500) for client in flood]
    modest.send({"get_status": {}})
    daemon.signal(signal.SIGCONT)
    assert sum(count.value for count in modest.receive().status.daemon.errors) < 1000
    for client, asked in zip(flood, ids, strict=True):
        assert {outcome(response) for response in client.receive_all(asked)} == {"unsupported"}


def test_a_newcomer_gets_in_past_a_user_who_is_alone(start_daemon, family, connect):
    daemon = start_daemon(*OPEN, keys=[family[0].key])
    flood = connect(daemon, 100, GREEDY)
    daemon.wait_for(lambda: flood[-1].status().connections == 100, "the probe to close")
    daemon.suspend()
    for client in flood:
        client.send_all([{}] * 500)
    (modest,) = connect(daemon, 1, MODEST)
    modest.send({"get_status": {}})
    daemon.signal(signal.SIGCONT)
    assert sum(count.value for count in modest.receive().status.daemon.errors) < 20000


def test_an_idle_connection_is_given_up_before_a_busy_one(start_daemon, family, key, connect):
    daemon = start_daemon(*OPEN, *HOLD, "--max-connections", 4, keys=[family.private])
    (busy,) = connect(daemon, 1, GREEDY)
    busy.send(key.sign())
    daemon.wait_for(lambda: busy.status().connections == 1, "the probe to close")
    idle = connect(daemon, 3, GREEDY)
    assert connect(daemon, 1, MODEST)[0].status().queued == 1
    assert idle[0].receive().id == 0


def test_a_stop_answers_those_who_wait_their_turn(start_daemon, family, key, connect):
    daemon = start_daemon(*OPEN, keys=[family[0].key])
    flood = connect(daemon, 20, GREEDY)
    for client in (*connect(daemon, 1, MODEST), *flood):
        client.status()
    daemon.suspend()
    ids = [client.send_all([{}] * 500 + [key.sign()]) for client in flood]
    daemon.signal(signal.SIGTERM)
    daemon.signal(signal.SIGCONT)
    for client, asked in zip(flood, ids, strict=True):
        assert outcome(client.receive_all(asked)[-1]) in ("none", "shutting_down")
    assert daemon.wait() == 0


def test_the_user_who_hoards_buffers_loses_them(start_daemon, family, key, connect):
    daemon = start_daemon(*OPEN, "--max-buffered", "1M", keys=[family[0].key])
    whole = request_frame(1, **key.decrypt(bytes(key.size), label=bytes(16000)))
    (watcher,) = connect(daemon, 1, THIRD)
    (modest,) = connect(daemon, 1, MODEST)
    for client in (modest, *connect(daemon, 200, GREEDY)):
        client.status()
        client.socket.sendall(whole[:-1])
    daemon.wait_for(lambda: watcher.status().connections_dropped >= 100, "drops")
    modest.socket.sendall(whole[-1:])
    assert outcome(modest.receive()) == "decrypt_failed"


def test_long_labels_are_shared(start_daemon, family, key, connect):
    daemon = start_daemon(*OPEN, *HOLD, keys=[family.private])
    long = key.decrypt(bytes(key.size), label=bytes(16000))
    for client in connect(daemon, 6, GREEDY):
        client.send_all([long] * 50 + [{"get_status": {}}])
        while not client.receive().HasField("status"):
            pass
    (modest,) = connect(daemon, 1, MODEST)
    before = modest.status().queued
    modest.send_all([long] * 10)
    assert before < 300
    assert modest.status().queued == before + 10
