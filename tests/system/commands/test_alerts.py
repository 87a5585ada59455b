"""The shipped alerts, judged by Prometheus on what the real exporter says of real faults."""

import json
import os
import shutil
import struct

import pytest
from harness import Daemon, run
from machine import KEYS, Machine, Service
from messages import assert_reported
from prometheus import ALERTS, PROMTOOL, Exporter, needs_promtool, scrape

PACKAGED_PORT = 9753
FAULTS = (
    "chmod 600 {socket}",
    "chmod 640 {socket}",
    "chmod 606 {socket}",
    "chgrp adm {socket}",
    "chown root:root {socket}",
    "chmod 700 {folder}",
    "chgrp adm {folder}; chmod 750 {folder}",
)
REPAIR = (
    "chown batchrsa:batchrsa {socket}; chmod 660 {socket}; chgrp root {folder}; chmod 755 {folder}"
)


def assert_firing(folder, before, after, *alerts):
    """Prometheus sees `before` for 20 minutes and then `after` for 10."""

    def values(name):
        stretches = ((before, 20), (after, 10))
        return " ".join(str(seen.get(name, "stale")) for seen, n in stretches for _ in range(n))

    def firing(time, names):
        return {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"}) > bool 0',
            "eval_time": time,
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
        }

    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values(name)} for name in before | after],
        "promql_expr_test": [firing("19m", ()), firing("29m", alerts)],
    }
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    run(PROMTOOL, "test", "rules", folder / "test.yml")


@pytest.fixture
def machine(folder):
    with Machine(folder, "operations.md") as running:
        running.add(Service(folder, "batchrsa-exporter.service", PACKAGED_PORT)).start()
        yield running


def test_a_closed_socket_shows_whether_or_not_the_exporter_gets_in(machine, ordinary_key):
    paths = {"socket": machine.daemon.socket, "folder": machine.daemon.socket.parent}
    machine.daemon.cli("import", ordinary_key.key)
    as_nginx = ("check", "--user", "www-data", "--group", "batchrsa", ordinary_key.crt)
    with Exporter(machine.folder, machine.daemon.socket) as as_root:

        def state():
            """Whether nginx's workers get in, and what each exporter says."""
            said = [scrape(port)["batchrsa_socket_ok"] for port in (PACKAGED_PORT, as_root.port)]
            return [machine.daemon.cli(*as_nginx, check=False).returncode == 0, *said]

        for fault in FAULTS:
            assert state() == [True, 1, 1]
            machine.shell(fault.format(**paths))
            assert state() == [False, 0, 0], fault
            culprit = paths["folder" if "{folder}" in fault else "socket"]
            assert f"{culprit} (mode " in machine.daemon.cli("status").text
            machine.shell(REPAIR.format(**paths))
        machine.shell("chgrp batchrsa {folder}; chmod 710 {folder}".format(**paths))
        assert state() == [True, 1, 1]


@pytest.mark.root
@pytest.mark.parametrize(
    ("options", "ok"),
    [
        ((), 0),
        (("--socket-group", "bin", "--socket-mode", "0600"), 0),
        (("--socket-group", "bin"), 1),
        (("--socket-owner", "bin", "--socket-mode", "0600"), 1),
        (("--socket-mode", "0666"), 1),
    ],
    ids=["root's group", "no group", "a group", "an owner", "everyone"],
)
def test_a_socket_that_was_made_for_nobody(folder, ordinary_key, options, ok):
    with Daemon(folder, *options, keys=[ordinary_key.key]) as daemon:
        assert (daemon.status()["socket_problem"] == "") == ok
        daemon.socket.chmod(0o666)
        assert daemon.status()["socket_problem"] == ""


@pytest.mark.root
def test_a_reload_may_give_the_socket_another_group(start_daemon, ordinary_key):
    daemon = start_daemon(keys=[ordinary_key.key], config="socket-group = bin\n")
    daemon.config_path.write_text("socket-group = daemon\n")
    daemon.cli("reload")
    assert daemon.status()["socket_problem"] == ""
    shutil.chown(daemon.socket, group="bin")
    assert_reported(daemon.status()["socket_problem"], daemon.socket, "gid 2", "shuts out", "group")


def test_an_acl_may_admit_callers_and_a_removed_socket_admits_none(machine):
    socket, moved = machine.daemon.socket, machine.daemon.socket.with_name("moved")
    machine.shell(f"chgrp root {socket}")
    assert machine.daemon.status()["socket_problem"]
    # As `setfacl -m u:1:rw` writes it: the owner, that user, the group, the mask and others.
    entries = ((1, 6, -1), (2, 6, 1), (4, 0, -1), (16, 6, -1), (32, 0, -1))
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(socket, "system.posix_acl_access", acl)
    assert not machine.daemon.status()["socket_problem"]
    socket.rename(moved)
    assert f"{socket} is gone" in machine.daemon.cli("status", "--socket", moved).text


@needs_promtool
def test_each_fault_fires_its_alert_and_no_other(machine, ordinary_key):
    folder, daemon = machine.folder, machine.daemon
    daemon.cli("import", ordinary_key.key)
    daemon.cli("check", "--user", "www-data", "--group", "batchrsa", ordinary_key.crt)
    well = scrape(PACKAGED_PORT)
    assert_firing(folder, well, well)
    assert_firing(folder, well, {}, "BatchrsaExporterMissing")

    os.chmod(daemon.socket, 0o600)
    with Exporter(folder, daemon.socket) as as_root:
        for port, up in ((PACKAGED_PORT, 0), (as_root.port, 1)):
            assert scrape(port)["batchrsa_up"] == up
            assert_firing(folder, well, scrape(port), "BatchrsaSocketClosed")
    os.chmod(daemon.socket, 0o660)

    for key in KEYS.iterdir():
        key.unlink()
    daemon.restart()
    daemon.cli("sign", "--key", ordinary_key.crt, "--padding", "pss", check=False)
    assert_firing(folder, well, scrape(PACKAGED_PORT), "BatchrsaKeyUnavailable")

    daemon.stop()
    assert_firing(folder, well, scrape(PACKAGED_PORT), "BatchrsaDown")


@pytest.fixture
def keys(folder, family):
    return shutil.copytree(family.private, folder / "keys")


def test_use_of_a_removed_key_is_logged_and_shown(start_daemon, keys, family):
    daemon = start_daemon(keys=[keys])
    used, unused, kept = family[0], family[1], family[2]

    def get_counts():
        status = daemon.status()
        (family_status,) = status["families"]
        assert family_status["retiring_keys_in_use"] == status["retiring_keys_in_use"]
        return status["retiring_keys_in_use"], status["retiring_key_requests"]

    daemon.cli("check", used.ref, unused.ref)
    for member in (used, unused):
        (keys / member.key.name).unlink()
    daemon.cli("reload")
    daemon.cli("check", kept.ref)
    assert get_counts() == (0, 0)
    assert "still in use" not in daemon.log() + daemon.cli("status").text

    for _ in range(2):
        daemon.cli("sign", "--key", used.ref, "--padding", "pss")
    daemon.cli("reload")
    assert get_counts() == (1, 2)
    assert_reported(daemon.log(), "in use", "sign", keys / used.key.name)
    for arguments in ((), (keys,)):
        assert "still in use: 1" in daemon.cli("status", *arguments).text

    shutil.copy(used.key, keys)
    daemon.cli("reload")
    assert get_counts() == (0, 2)


@needs_promtool
def test_use_of_a_removed_key_fires_its_alert(start_daemon, folder, keys, family):
    daemon = start_daemon("--socket-mode", "0666", keys=[keys])
    with Exporter(folder, daemon.socket) as exporter:
        healthy = exporter.scrape()
        (keys / family[0].key.name).unlink()
        daemon.cli("reload")
        assert_firing(folder, healthy, exporter.scrape())

        daemon.cli("sign", "--key", family[0].ref, "--padding", "pss")
        assert exporter.scrape()["batchrsa_retiring_keys_in_use"] == 1
        assert_firing(folder, healthy, exporter.scrape(), "BatchrsaRemovedKeyInUse")

        # It also fires if no scrape falls within the grace period.
        daemon.cli("reload", "--no-grace")
        assert exporter.scrape()["batchrsa_retiring_keys_in_use"] == 0
        assert_firing(folder, healthy, exporter.scrape(), "BatchrsaRemovedKeyInUse")
