"""Several event loops: their requests meet in batches, and they reload and stop together."""

import os
import signal
from pathlib import Path

import pytest
from harness import LOADGEN, Process
from wire import Key

pytestmark = pytest.mark.sanitize
LOOPS = ("--loops", 4, "--workers", 2)


def test_requests_of_all_loops_fill_one_batch(start_daemon, family, connect):
    whole = ("--policy", "fixed", "--batch", 8, "--timeout", "100s")
    daemon = start_daemon(*LOOPS, *whole, keys=[family.private])
    clients, keys = connect(daemon, 8), [Key(member.key) for member in family]
    for client, key in zip(clients, keys, strict=True):
        client.send(key.sign())
    for client, key in zip(clients, keys, strict=True):
        key.check_signature(client.receive())
    status = daemon.status()
    assert (status["batch_sizes"][7], status["signs"], status["connections"] >= 9) == (1, 8, True)
    threads = [path.read_text() for path in Path(f"/proc/{daemon.pid}/task").glob("*/comm")]
    assert threads.count("batchrsad-loop\n") == 3


def test_reloads_and_restarts_under_load_lose_nothing(start_daemon, family, keystore, folder):
    keys = family.copy(folder / "family").private
    elliptic, spare = keystore.elliptic(), keystore.ordinary(name="spare").key
    daemon = start_daemon(*LOOPS, keys=[keys, elliptic.key])
    named = [word for each in (*family, elliptic) for word in ("--key", each.crt)]
    pace = ("--requests", 3000, "--concurrency", 96, "--connections", 12, "--timeout", "100s")
    command = (LOADGEN, "--socket", daemon.socket, "--op", "sign", *named, *pace)
    with Process(*command, log_path=folder / "load.log") as load:
        load.wait_for(lambda: daemon.status()["signs"] > 100, "signatures")
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0
        daemon.start()
        while load.running:
            os.symlink(spare, keys / "spare.key")
            daemon.cli("reload")
            (keys / "spare.key").unlink()
            daemon.cli("reload", "--no-grace")
        assert load.wait() == 0, load.log()
    assert daemon.status()["in_flight"] == 0
