"""batchrsa-loadgen against the daemon. Its TLS mode is in test_loadgen_tls.py."""

import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import threading

import pytest
import wire
from harness import LOADGEN, PATIENCE, Process, run, wait_until
from messages import assert_failed

pytestmark = pytest.mark.sanitize

PATIENT = ("--timeout", f"{PATIENCE:.0f}s")
KINDS = [
    ("sign", "pkcs1"),
    ("sign", "pss"),
    ("decrypt", "oaep"),
    ("decrypt", "pkcs1"),
    ("decrypt", "premaster"),
]


@contextlib.contextmanager
def faulty_daemon(path, real, spoil):
    """Passes one connection on to the real daemon. spoil(n, response) may change the nth output."""

    def forward(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    def serve():
        with listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(str(real.socket))
            threading.Thread(target=forward, args=(near, far), daemon=True).start()
            answers, count = far.makefile("rb"), 0
            while header := answers.read(4):
                response = wire.Response.FromString(answers.read(int.from_bytes(header, "big")))
                if response.HasField("output"):
                    count += 1
                    spoil(count, response)
                near.sendall(wire.frame(response.SerializeToString()))

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield path


@pytest.mark.parametrize(("operation", "padding"), KINDS)
def test_every_wrong_answer_is_noticed(folder, daemon, family, operation, padding):
    """The second wrong one comes when the prepared requests are being used again."""

    def spoil(count, response):
        if count in (2, 290):
            response.output = response.output[:-1] + bytes([response.output[-1] ^ 1])

    keys = [word for member in family for word in ("--key", member.crt)]
    with faulty_daemon(folder / "faulty.sock", daemon, spoil) as path:
        result = run(
            *(LOADGEN, "--socket", path, "--op", operation, "--padding", padding, *keys, *PATIENT),
            *("--hash", "sha384", "--requests", 300, "--concurrency", 32, "--json"),
            check=False,
        )
    report = result.json()
    assert (result.returncode, report["ok"], report["failed"], report["wrong"]) == (1, 298, 2, 2)


def test_at_a_rate_overloaded_answers_are_counted_apart(folder, daemon):
    def spoil(count, response):
        if count % 10 == 0:
            response.ClearField("output")
            response.error = 10

    with faulty_daemon(folder / "faulty.sock", daemon, spoil) as path:
        load = ("--op", "sign", "--requests", 50, "--rate", 1000, "--json", *PATIENT)
        report = run(LOADGEN, "--socket", path, *load, check=False).json()
    assert (report["ok"], report["failed"], report["overloaded"], report["wrong"]) == (45, 5, 5, 0)


@pytest.mark.parametrize(
    ("limit", "connections"),
    [("--max-in-flight", 1), ("--max-queued", 4), ("--max-connections", 2)],
)
def test_a_closed_loop_waits_for_room_without_a_storm(start_daemon, family, limit, connections):
    daemon = start_daemon(limit, 16, keys=[family.private])
    if limit == "--max-connections":
        # The daemon's own user gets 4 more.
        others = [wire.only_client(daemon), *(wire.Client(daemon.socket) for _ in range(19))]

        def leave_after_a_refusal():
            wait_until(lambda: others[0].status().connections_refused, "a refusal")
            for other in others:
                other.socket.close()

        threading.Thread(target=leave_after_a_refusal).start()
    load = ("--op", "sign", "--requests", 600, "--concurrency", 200, "--connections", connections)
    report = daemon.loadgen(*load, *PATIENT)
    assert report["ok"] == 600
    status = daemon.status()
    refusals = status["errors"].get("overloaded", 0) + status["connections_refused"]
    # Those of the first burst, one for every few answers, and one for each pause.
    assert 0 < refusals < 200 + 600 / 4 + 100 * connections * (report["seconds"] + 1)


@pytest.mark.parametrize("hash_name", ["sha512-256", "sha3-224", "sha3-512"])
@pytest.mark.parametrize(("operation", "padding"), KINDS[:3])
def test_other_hashes(daemon, operation, padding, hash_name):
    load = ("--op", operation, "--padding", padding, "--hash", hash_name, "--requests", 4)
    assert daemon.loadgen(*load, "--concurrency", 4, *PATIENT)["ok"] == 4


def test_requests_go_round_all_keys(daemon):
    def decrypts():
        return {family["id"]: family["decrypts"] for family in daemon.status()["families"]}

    before = decrypts()
    load = ("--op", "decrypt", "--requests", 170, "--concurrency", 20, "--connections", 3)
    report = daemon.loadgen(*load, *PATIENT)
    assert sorted(count - before[name] for name, count in decrypts().items()) == [10, 80, 80]
    assert 0 < report["p50_us"] <= report["p99_us"] <= report["max_us"]
    assert report["per_second"] == pytest.approx(170 / report["seconds"], rel=0.01)
    assert report["daemon_cpu_us"] > 0


def test_a_sweep_offers_each_rate(daemon):
    report = daemon.loadgen(
        "--op", "sign", "--duration", "200ms", "--sweep", "250:750:250", *PATIENT, check=False
    )
    assert [step["rate"] for step in report["steps"]] == [250, 500, 750]
    for step in report["steps"]:
        expected = step["rate"] * 0.2
        assert abs(step["ok"] + step["failed"] - expected) < 3 * expected**0.5
    assert report["ok"] == sum(step["ok"] for step in report["steps"])


def background_load(folder, daemon, *options):
    command = (LOADGEN, "--socket", daemon.socket, "--op", "sign", "--json", *PATIENT, *options)
    return Process(*command, log_path=folder / "loadgen.log")


def wait_for_work(load, daemon):
    goal = daemon.status()["requests"] + 20
    load.wait_for(lambda: daemon.status()["requests"] > goal, "requests")


def test_latency_counts_from_the_intended_time(folder, daemon):
    """Requests that fall due while the generator itself is stopped are late, however fast after."""
    with background_load(folder, daemon, "--duration", "1h", "--rate", 200) as load:
        wait_for_work(load, daemon)
        load.suspend()
        threading.Event().wait(0.4)  # the stall under test
        load.signal(signal.SIGCONT)
        wait_for_work(load, daemon)
        load.stop()
    report = json.loads(load.log())
    assert report["mean_us"] * report["ok"] > 20 * 200_000


def test_nothing_fails_through_restarts(folder, start_daemon, family):
    daemon = start_daemon(keys=[family.private])
    options = ("--duration", "1h", "--concurrency", 32, "--connections", 2)
    with background_load(folder, daemon, *options) as load:
        for end in daemon.kill, daemon.stop:
            wait_for_work(load, daemon)
            end()
            daemon.start()
        wait_for_work(load, daemon)
        assert load.stop() == 0
    report = json.loads(load.log())
    assert report["ok"] > 0 and report["failed"] == 0
    assert "daemon_cpu_us" not in report


def test_lost_answers_time_out_and_bound_the_requests_in_flight(folder, daemon):
    def lose(_count, response):
        response.id = 1

    with faulty_daemon(folder / "faulty.sock", daemon, lose) as path:
        load = ("--op", "sign", "--requests", 10, "--rate", 100000, "--max-in-flight", 4, "--json")
        report = run(LOADGEN, "--socket", path, *load, "--timeout", "3s", check=False).json()
    assert (report["ok"], report["failed"], report["timed_out"]) == (0, 10, 4)


def test_progress_is_shown_only_on_a_terminal(daemon):
    command = [LOADGEN, "--socket", daemon.socket, "--op", "sign", "--duration", "400ms", *PATIENT]
    plain = run(*command, "--rate", "100")
    assert plain.stderr == "" and "p99 " in plain.text

    ours, theirs = pty.openpty()
    subprocess.run([*command, "--concurrency", "1"], stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    assert b"\r" in os.read(ours, 4096)
    os.close(ours)


def test_a_missing_daemon_or_key_is_named(folder, daemon, keystore):
    load = ("--op", "sign", "--requests", 1, "--concurrency", 1)
    result = run(LOADGEN, "--socket", folder / "none.sock", *load, check=False)
    assert_failed(result, "no daemon", folder / "none.sock")
    stranger = keystore.ordinary(name="stranger").crt
    result = run(LOADGEN, "--socket", daemon.socket, "--key", stranger, *load, check=False)
    key_id = daemon.cli("keyref", "--id", stranger).text
    assert_failed(result, stranger, key_id[:12], "not loaded", daemon.socket)


@pytest.mark.parametrize(
    "options",
    [
        "--requests 1 --rate 1",
        "--op sign --rate 1",
        "--op sign --requests 1",
        "--op sign --requests 1 --duration 1s --rate 1",
        "--op sign --requests 1 --rate 1 --concurrency 1",
        "--op sign --requests 1 --rate nan",
        "--op sign --requests 1 --sweep 5:1:1",
        "--op sign --requests 1 --sweep 1:2",
        "--op sign --requests 1 --sweep 1:100000:1",
        "--op sign --requests 1 --rate 1 --padding oaep",
        "--op sign --requests 1 --rate 1 --sni name",
    ],
)
def test_bad_usage(folder, options):
    result = run(LOADGEN, "--socket", folder / "none.sock", *options.split(), check=False)
    assert result.returncode == 2 and "--help" in result.stderr
