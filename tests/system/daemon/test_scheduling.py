"""The policies in the real daemon, judged by its counters. The unit tests cover their timing."""

import collections
import re
import time
from pathlib import Path

import pytest
from wire import Client, Key, outcome


@pytest.mark.parametrize("policy", ["adaptive", "fixed", "deadline"])
def test_many_callers_are_batched_and_none_is_refused(start_daemon, small_family, policy):
    daemon = start_daemon("--policy", policy, "--workers", 1, keys=[small_family.private])
    report = daemon.loadgen("--op", "sign", "--requests", 4000, "--concurrency", 400)
    assert report["ok"] == 4000
    assert daemon.status()["mean_batch_size"] > 2


@pytest.mark.parametrize("policy", ["adaptive", "fixed", "deadline"])
def test_one_exponent_of_a_family_does_not_starve(start_daemon, small_family, policy):
    daemon = start_daemon("--policy", policy, keys=[small_family.private])
    report = daemon.loadgen(
        *("--op", "sign", "--key", small_family[0].crt, "--requests", 200, "--rate", 1000)
    )
    assert report["ok"] == 200
    assert daemon.status()["tree_passes"] == 0


def test_a_lone_caller_is_not_held_back(start_daemon, small_family):
    """If each request were deferred for even a tenth of its delay, the run would time out."""
    daemon = start_daemon("--batch-delay", "2s", "--max-wait", "2s", keys=[small_family.private])
    report = daemon.loadgen("--op", "sign", "--requests", 1000, "--concurrency", 1)
    assert report["ok"] == 1000


HOUR_US = 3600 * 10**6


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("batch_delay", "max_wait", "fields", "is_deferred"),
    [
        ("1h", "1h", {}, True),
        ("0", "1h", {}, False),
        ("0", "1h", {"batch_delay_us": HOUR_US}, True),
        ("0", "1h", {"batch_delay_us": 2**64 - 1}, True),
        ("1h", "1h", {"batch_delay_us": 0}, False),
        ("1h", "1h", {"min_batch_delay_us": 1}, True),
        ("1us", "1h", {"min_batch_delay_us": HOUR_US}, True),
        ("0", "1h", {"min_batch_delay_us": HOUR_US}, False),
        ("1h", "0", {"batch_delay_us": HOUR_US}, False),
    ],
)
def test_batch_delay_of_setting_and_request(
    start_daemon, small_family, batch_delay, max_wait, fields, is_deferred
):
    """Sixteen bursts predict another within an hour, however slow the machine is."""
    options = ("--batch-delay", batch_delay, "--max-wait", max_wait, "--workers", 4)
    daemon = start_daemon(*options, keys=[small_family.private])
    requests = [Key(member.key).sign() for member in small_family.members[:2]]
    immediate = [{**request, "batch_delay_us": 0} for request in requests]
    with Client(daemon.socket) as client:
        for _ in range(16):
            client.call_all(immediate)
        first_id = client.send({**requests[0], **fields})
        if is_deferred:
            assert [client.status().queued for _ in range(20)] == [1] * 20
            responses = client.receive_all([first_id, client.send(immediate[1])])
        else:
            responses = client.receive_all([first_id])
    assert set(map(outcome, responses)) == {"none"}


@pytest.mark.sanitize
@pytest.mark.parametrize("event", ["reload", "stop"])
def test_deferred_request_runs_at_reload_or_stop(start_daemon, small_family, event):
    """Every worker is asleep, and the timer is an hour away."""
    config = "batch-delay = 1h\nmax-wait = 1h\n"
    daemon = start_daemon("--workers", 4, keys=[small_family.private], config=config)
    requests = [Key(member.key).sign() for member in small_family.members[:2]]
    with Client(daemon.socket) as client:
        for _ in range(16):
            client.call_all([{**request, "batch_delay_us": 0} for request in requests])
        request_id = client.send(requests[0])
        assert [client.status().queued for _ in range(20)] == [1] * 20
        if event == "reload":
            daemon.config_path.write_text("max-wait = 0\n")
            daemon.cli("reload")
        else:
            assert daemon.stop() == 0
        assert list(map(outcome, client.receive_all([request_id]))) == ["none"]


def test_deferred_request_runs_when_its_delay_ends(start_daemon, small_family):
    daemon = start_daemon("--max-wait", "1s", "--workers", 4, keys=[small_family.private])
    requests = [Key(member.key).sign() for member in small_family.members[:2]]
    with Client(daemon.socket) as client:
        for _ in range(100):
            client.call_all([{**request, "batch_delay_us": 0} for request in requests])
        wait_before = client.status().work.wait_us
        assert client.ask({**requests[0], "batch_delay_us": 200_000}) == "none"
        assert client.status().work.wait_us - wait_before >= 200_000


def test_idle_workers_stay_asleep(start_daemon, small_family):
    """Two passes can overlap here only briefly, so the most recently used workers run them all."""
    daemon = start_daemon("--workers", 16, keys=[small_family.private])
    requests = [Key(member.key).sign() for member in small_family.members[:2]]
    before = [count_wakeups(worker) for worker in list_workers(daemon)]
    with Client(daemon.socket) as client:
        for _ in range(100):
            assert set(map(outcome, client.call_all(requests))) == {"none"}
    after = [count_wakeups(worker) for worker in list_workers(daemon)]
    assert sum(new > old + 1 for old, new in zip(before, after, strict=True)) <= 8


def list_workers(daemon):
    tasks = sorted(Path(f"/proc/{daemon.pid}/task").iterdir())
    return [task for task in tasks if (task / "comm").read_text() == "batchrsad-work\n"]


def only_worker(daemon):
    (worker,) = list_workers(daemon)
    return worker


def worker_seconds(daemon):
    return int((only_worker(daemon) / "schedstat").read_text().split()[0]) / 1e9


def workers_share(daemon, requests):
    """Each round's requests go in one write. Separate callers might never overlap."""
    worker, whole = worker_seconds(daemon), daemon.cpu_seconds()
    with Client(daemon.socket) as client:
        for _ in range(500 // len(requests)):
            assert set(map(outcome, client.call_all(requests))) == {"none"}
    return (worker_seconds(daemon) - worker) / (daemon.cpu_seconds() - whole)


def test_the_loop_serves_a_lone_request_itself_and_leaves_two_to_a_worker(start_daemon, keystore):
    """The key is small so that its passes are short enough for the loop on any processor."""
    key = keystore.ordinary(bits=1024).key
    daemon = start_daemon("--workers", 1, "--allow-small-keys", keys=[key])
    daemon.loadgen("--op", "sign", "--requests", 20, "--concurrency", 1)
    request = Key(key).sign()
    assert workers_share(daemon, [request]) < 0.2
    assert workers_share(daemon, [request, request]) > 0.2


def count_wakeups(worker):
    """A thread that sleeps again has been woken once more."""
    status = (worker / "status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


def test_rare_requests_wake_no_worker(start_daemon, keystore):
    key = keystore.ordinary(bits=1024).key
    daemon = start_daemon("--workers", 1, "--allow-small-keys", keys=[key])
    before = count_wakeups(only_worker(daemon))
    for _ in range(6):
        daemon.loadgen("--op", "sign", "--requests", 1, "--concurrency", 1)
    assert count_wakeups(only_worker(daemon)) - before < 3


@pytest.mark.sanitize
def test_the_loop_and_the_workers_take_turns(start_daemon, keystore):
    key = keystore.ordinary(bits=1024).key
    daemon = start_daemon("--workers", 2, "--allow-small-keys", keys=[key])
    assert daemon.loadgen("--op", "sign", "--requests", 400, "--rate", 700)["ok"] == 400


def test_a_lasting_excess_is_refused_and_the_rest_is_served(start_daemon, ordinary_key):
    slow = ("--workers", 1, "--kernel", "gmp", "--overload-wait", "20ms")
    daemon = start_daemon(*slow, "--max-unsent", "8M", keys=[ordinary_key.key])
    request = Key(ordinary_key.key).sign()
    with Client(daemon.socket) as client:
        client.send_all([request] * 3500)
        answers = [client.receive()]
        time.sleep(0.03)  # a younger queue counts as a burst
        client.send_all([request] * 100)
        answers += [client.receive() for _ in range(3599)]
    outcomes = collections.Counter(map(outcome, answers))
    assert set(outcomes) == {"none", "overloaded"}
    assert outcomes["none"] >= 512
