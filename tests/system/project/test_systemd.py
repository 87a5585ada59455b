"""The files in systemd/, and the daemon under the conditions that they set."""

import json
import os
import shutil
import signal
import stat
import sys
from pathlib import Path

import pytest
from activation import ActivatedDaemon
from harness import BATCHRSA, LOADGEN, ROOT, Process, run
from prometheus import Exporter

UNITS = ROOT / "systemd"
SERVICE = UNITS / "batchrsad.service"
EXPORTER = UNITS / "batchrsa-exporter.service"


def confined(unit):
    return (sys.executable, ROOT / "tests/support/hosts/confine.py", unit)


def test_units_verify_without_a_remark(folder):
    for program in ("batchrsa", "batchrsad"):
        (folder / program).symlink_to(BATCHRSA.with_name(program))
    units = [*UNITS.glob("*.service"), *UNITS.glob("*.socket"), *UNITS.glob("*.timer")]
    for unit in units:
        (folder / unit.name).write_text(unit.read_text().replace("/usr/bin/", f"{folder}/"))
    result = run("systemd-analyze", "verify", "--man=no", *(folder / unit.name for unit in units))
    assert "batchrsa" not in result.stderr + result.text


@pytest.mark.parametrize("unit", [SERVICE, EXPORTER], ids=["daemon", "exporter"])
def test_exposure_is_at_most_one_and_a_half(unit):
    run("systemd-analyze", "security", "--offline=yes", "--threshold=15", unit)


@pytest.mark.root
def test_only_the_daemons_user_can_read_the_key_folder(folder):
    (folder / "etc").mkdir()
    run("systemd-sysusers", f"--root={folder}", UNITS / "batchrsa.sysusers")
    with (folder / "etc/passwd").open("a") as users, (folder / "etc/group").open("a") as groups:
        users.write("root:x:0:0::/root:/bin/sh\n")
        groups.write("root:x:0:\n")
    run("systemd-tmpfiles", f"--root={folder}", "--create", UNITS / "batchrsa.tmpfiles")
    name, _, uid, *_, shell = (folder / "etc/passwd").read_text().splitlines()[0].split(":")
    keys = (folder / "etc/batchrsa/keys").stat()
    assert (name, Path(shell).name) == ("batchrsa", "nologin")
    assert (keys.st_uid, stat.S_IMODE(keys.st_mode)) == (int(uid), 0o700)


@pytest.mark.parametrize(
    "breach",
    [
        "import os; os.nice(1)",
        "import socket; socket.socket(socket.AF_INET)",
        "import mmap; mmap.mmap(-1, 1, prot=7)",
    ],
)
def test_confinement_notices_a_breach(folder, breach):
    result = run(*confined(SERVICE), sys.executable, "-c", breach, check=False, cwd=folder)
    assert result.returncode == -signal.SIGSYS


def test_daemon_and_exporter_live_within_their_filters(folder, family, ordinary_key):
    keys = Path(shutil.copytree(family.private, folder / "keys"))
    watchdog = {"WATCHDOG_USEC": 2_000_000}
    with ActivatedDaemon(folder, keys=[keys], prefix=confined(SERVICE), env=watchdog) as daemon:
        for operation in ("sign", "decrypt"):
            daemon.loadgen("--op", operation, "--requests", 200, "--concurrency", 50)
        daemon.wait_for(lambda: "WATCHDOG=1" in daemon.read_notices(), "the watchdog's notice")

        # ExecReload runs in the same sandbox.
        shutil.copy(ordinary_key.key, keys)
        run(*confined(SERVICE), BATCHRSA, "reload", "--socket", daemon.socket)
        daemon.cli("check", ordinary_key.pub)
        daemon.read_notices()
        os.remove(keys / ordinary_key.key.name)
        daemon.signal(signal.SIGHUP)
        with Exporter(folder, daemon.socket, prefix=confined(EXPORTER)) as exporter:

            def has_reloaded():
                daemon.read_notices()  # a full queue of them would block it
                return exporter.scrape()["batchrsa_retiring_keys"] == 1

            exporter.wait_for(has_reloaded, "a reload")
            assert exporter.stop() == 0
        daemon.read_notices()
        assert daemon.stop() == 0


def test_restarts_under_load_fail_no_request(folder, family):
    with ActivatedDaemon(folder, keys=[family.private]) as daemon:
        load = Process(
            *(LOADGEN, "--socket", daemon.socket, "--op", "sign", "--json"),
            *("--duration", "10m", "--concurrency", 64, "--connections", 4, "--timeout", "60s"),
            log_path=folder / "load.json",
        )
        with load, Exporter(folder, daemon.socket, "--timeout", "60s") as exporter:

            def is_busy():
                return exporter.scrape()["batchrsa_batch_size_sum"] >= 200

            for ending in (signal.SIGTERM, signal.SIGKILL, signal.SIGTERM):
                load.wait_for(is_busy, "load on the daemon")
                daemon.signal(ending)
                assert daemon.wait() == (0 if ending == signal.SIGTERM else -ending)
                # A new command gives up at once on a socket that nothing holds open.
                check = (BATCHRSA, "check", "--socket", daemon.socket, "--timeout", "60s")
                with Process(*check, family[0].crt, log_path=folder / "check.log") as newcomer:
                    daemon.start()
                    assert newcomer.wait() == 0
            load.wait_for(is_busy, "load on the daemon")
    report = json.loads(load.log())
    assert report["failed"] == 0
    assert report["ok"] >= 800
