"""batchrsa exporter"""

import os
import re
import shutil
import socket

import pytest
from harness import BATCHRSA, ROOT, run
from prometheus import ALERTS, PROMTOOL, Exporter, needs_promtool

pytestmark = pytest.mark.sanitize


def series(metrics, name):
    return {labels: value for labels, value in metrics.items() if labels.startswith(name + "{")}


@pytest.fixture
def odd_names(start_daemon, folder, family, ordinary_key):
    keys = folder / "keys"
    keys.mkdir()
    shutil.copy(family[0].key, keys / 'a"} 1\nforged{b="\\ é.key')
    shutil.copy(ordinary_key.key, keys / os.fsdecode(b"latin-\xe9.key"))
    return start_daemon(keys=[keys])


def test_counts_what_the_daemon_did(start_daemon, folder, family, ordinary_key):
    daemon = start_daemon(keys=[family.private])
    daemon.loadgen("--op", "sign", "--requests", 300, "--concurrency", 32)
    daemon.loadgen("--op", "decrypt", "--padding", "oaep", "--requests", 20, "--concurrency", 1)
    daemon.cli("sign", "--key", ordinary_key.pub, "--padding", "pss", check=False)
    with Exporter(folder, daemon.socket) as exporter:
        metrics = exporter.scrape()
        assert exporter.stop() == 0
    assert metrics["batchrsa_up"] == 1
    assert metrics["batchrsa_keys"] == 8
    assert metrics['batchrsa_requests_total{operation="sign"}'] == 300
    assert metrics['batchrsa_requests_total{operation="decrypt"}'] == 20
    assert metrics['batchrsa_errors_total{error="unknown_key"}'] == 1
    assert list(series(metrics, "batchrsa_family_requests_total").values()) == [320]
    assert metrics["batchrsa_batch_size_sum"] == metrics["batchrsa_wait_seconds_count"] == 320
    assert 0 < metrics["batchrsa_lanes_used_total"] <= metrics["batchrsa_lanes_offered_total"]
    for histogram in ("batchrsa_batch_size", "batchrsa_wait_seconds"):
        buckets = list(series(metrics, f"{histogram}_bucket").values())
        assert buckets == sorted(buckets)
        assert buckets[-1] == metrics[f"{histogram}_count"]


def test_lists_more_families_than_fit_on_a_page(start_daemon, folder):
    keys = folder / "keys"
    keys.mkdir()
    for number in range(80):
        run("openssl", "genrsa", "-out", keys / f"{number:0240}.key", 512)
    daemon = start_daemon("--allow-small-keys", keys=[keys])
    with Exporter(folder, daemon.socket) as exporter:
        assert len(series(exporter.scrape(), "batchrsa_family_info")) == 80


def test_file_names_stay_inside_their_labels(odd_names, folder):
    with Exporter(folder, odd_names.socket) as exporter:
        metrics = exporter.scrape()
    assert all(name.startswith("batchrsa_") for name in metrics)
    names = "".join(series(metrics, "batchrsa_family_info"))
    assert 'a\\"} 1' in names
    assert "latin-" in names


@needs_promtool
def test_promtool_accepts_the_metrics(odd_names, folder):
    odd_names.loadgen("--op", "sign", "--requests", 20, "--concurrency", 4)
    with Exporter(folder, odd_names.socket, "--timeout", "1s") as exporter:
        up = exporter.request()[1]
        odd_names.stop()
        down = exporter.request()[1]
    for text in (up, down):
        run(PROMTOOL, "check", "metrics", input=text.encode())
    run(PROMTOOL, "check", "rules", ALERTS)


def test_the_manual_and_the_alerts_name_the_real_metrics(daemon, folder):
    with Exporter(folder, daemon.socket) as exporter:
        served = set(re.findall(r"# TYPE (\w+)", exporter.request()[1]))

    def named_in(path):
        names = re.findall(r"\bbatchrsa_\w+", path.read_text())
        return {re.sub("_(bucket|sum|count)$", "", name) for name in names}

    assert named_in(ALERTS) <= served <= named_in(ROOT / "docs/operations.md")


def test_reports_a_daemon_that_is_missing_or_hung(start_daemon, folder, ordinary_key):
    daemon = start_daemon(keys=[ordinary_key.key])
    daemon.stop()
    with Exporter(folder, daemon.socket, "--timeout", "500ms") as exporter:
        assert exporter.scrape() == exporter.scrape() == {"batchrsa_up": 0}
        assert exporter.log().count("no daemon") == 1
        daemon.start()
        exporter.wait_for(lambda: exporter.scrape()["batchrsa_up"] == 1, "the daemon")
        daemon.suspend()
        exporter.wait_for(lambda: exporter.scrape() == {"batchrsa_up": 0}, "a timeout")
        assert "timed out" in exporter.log()


def test_other_requests_do_not_disturb_it(daemon, folder):
    with Exporter(folder, daemon.socket) as exporter:
        assert exporter.request(path="/")[0] == 404
        assert exporter.request("POST")[0] == 405
        assert exporter.request("HEAD") == (200, "")
        with socket.create_connection(("127.0.0.1", exporter.port)) as stalled:
            stalled.sendall(b"GET /met")
            assert exporter.scrape()["batchrsa_up"] == 1


def test_bad_addresses_are_named(daemon, folder):
    command = (BATCHRSA, "exporter", "--socket", daemon.socket, "--listen")
    for address in ("9753", ":9753", "127.0.0.1:", "127.0.0.1:70000"):
        result = run(*command, address, check=False)
        assert result.returncode == 2
        assert "--listen" in result.stderr
    with Exporter(folder, daemon.socket) as exporter:
        result = run(*command, f"127.0.0.1:{exporter.port}", check=False)
    assert result.returncode == 1
    assert "Address already in use" in result.stderr
