"""`batchrsa status`, and the paging of status and keys."""

import os
import re
import shutil

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import BATCHRSA, ROOT, run
from messages import assert_failed
from wire import HOLD, Client, Key

pytestmark = pytest.mark.sanitize


def test_the_figures_follow_what_was_done(start_daemon, family, ordinary_key):
    fixed = ("--policy", "fixed", "--batch", 4, "--timeout", "1h", "--kernel", "gmp")
    daemon = start_daemon(*fixed, keys=[family.private, ordinary_key.key])
    a, b, c, d = (Key(member.key) for member in family.members[:4])
    with Client(daemon.socket) as client:
        client.call_all([a.sign(), b.sign(), c.decrypt(bytes(256)), d.premaster(bytes(256))])
        client.call_all([a.sign(digest=b""), a.sign(key_id=b"")])
        status = daemon.status()
    expected = {"signs": 2, "decrypts": 1, "premasters": 1, "requests": 4, "mean_batch_size": 4}
    expected["batch_sizes"] = [0, 0, 0, 1] + [0] * 12
    used, unused = sorted(status["families"], key=lambda each: -each["keys"])
    assert expected.items() <= status.items()
    assert expected.items() <= used.items()
    assert (status["pid"], status["keys"], status["tree_passes"]) == (daemon.pid, 9, 1)
    assert (status["queued"], sum(status["wait_counts"])) == (0, 4)
    assert 0 < status["lane_use"] <= 1
    errors = {name: count for name, count in status["errors"].items() if count}
    assert errors == {"decrypt_failed": 1, "wrong_length": 1, "unknown_key": 1}
    assert (used["name"], used["bits"], used["errors"]) == (str(family[0].key), 2048, 2)
    assert (unused["keys"], unused["requests"]) == (1, 0)

    text = daemon.cli("status").text
    assert "2 signatures, 1 decryptions, 1 premasters" in text
    assert "mean 4.0; 1 of 4" in text
    assert "1 unknown_key, 1 wrong_length, 1 decrypt_failed" in text
    assert re.search(rf"{used['id'][:8]} +2048 +2 +8 +0 gmp +0 +4 +4.0 +2 {family[0].key}", text)

    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in {*status, *used} if f"`{name}`" not in manual] == []


def test_baseline_grows_by_the_measured_cost_of_each_key(start_daemon, keystore, ordinary_key):
    small_key = keystore.ordinary(bits=1024)
    daemon = start_daemon("--allow-small-keys", keys=[ordinary_key.key, small_key.key])
    with Client(daemon.socket) as client:

        def sign_and_get_increase(key, count, **fields):
            before = client.status().baseline_cpu_us
            client.call_all([Key(key.key).sign(**fields)] * count)
            return client.status().baseline_cpu_us - before

        assert client.status().baseline_cpu_us == 0
        assert re.search(r"^CPU .* saving -\d", daemon.cli("status").text, re.MULTILINE)
        cost = sign_and_get_increase(ordinary_key, 1)
        assert cost > 0
        assert sign_and_get_increase(ordinary_key, 10) == pytest.approx(10 * cost, abs=11)
        assert sign_and_get_increase(ordinary_key, 1, digest=b"") == 0
        assert 0 < sign_and_get_increase(small_key, 10) < 10 * cost


def test_queue_depths(start_daemon, family):
    daemon = start_daemon(*HOLD, keys=[family.private])
    with Client(daemon.socket) as client:
        client.send_all([Key(family[0].key).sign(), Key(family[1].key).sign()] * 2)
        client.status()
        status = daemon.status()
    assert (status["queued"], status["in_flight"], status["families"][0]["queued"]) == (4, 4, 4)


def test_a_files_name_stays_text(start_daemon, folder, ordinary_key):
    (folder / "keys").mkdir()
    name = os.fsdecode('é"%s\n\x1b[2J'.encode() + b"\xff\xed\xa0\x80")
    shutil.copy(ordinary_key.key, folder / "keys" / f"{name}.key")
    (folder / "keys" / f"{name}.txt").write_text("a note")
    daemon = start_daemon(keys=[folder / "keys"])
    shown = r'é"%s\x0a\x1b[2J\xff\xed\xa0\x80'
    assert daemon.status()["families"][0]["name"].endswith(f"{shown}.key")
    assert f"{shown}.key" in daemon.cli("status").text
    assert f"{shown}.txt" in daemon.log()


@pytest.fixture(scope="module")
def many_keys(module_folder):
    """60 families of one small key, under long names."""
    folder = module_folder / ("k" * 250)
    folder.mkdir()
    for number in range(60):
        (folder / f"{number}.key").write_bytes(
            rsa.generate_private_key(65537, 1024).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )
    return folder


def test_pages_cover_everything_once(start_daemon, many_keys, family):
    daemon = start_daemon("--allow-small-keys", keys=[many_keys, family.private])
    with Client(daemon.socket) as client:
        assert client.call({"list_keys": {}}).key_list.next_page_token
        assert client.call({"get_status": {}}).status.next_page_token
        keys = client.list_keys()
    assert len(keys) == len({key.id for key in keys}) == 68
    families = [each["id"] for each in daemon.status()["families"]]
    assert families == sorted({key.family.hex() for key in keys})


def test_a_page_token_outlasts_its_key(start_daemon, folder, many_keys):
    keys = shutil.copytree(many_keys, folder / "keys")
    daemon = start_daemon("--allow-small-keys", keys=[keys])
    files = [each["name"] for each in daemon.status()["families"]]
    with Client(daemon.socket) as client:
        everything = [key.id for key in client.list_keys()]
        first = client.call({"list_keys": {}}).key_list
        for index in (0, len(first.keys)):
            os.unlink(files[index])
        daemon.cli("reload", "--no-grace")
        second = client.call({"list_keys": {"page_token": first.next_page_token}}).key_list
    assert [key.id for key in second.keys] == everything[len(first.keys) + 1 :]


@pytest.mark.parametrize("command", ["status", "reload"])
def test_without_a_daemon(folder, command):
    result = run(BATCHRSA, command, "--socket", folder / "none", check=False)
    assert_failed(result, "no daemon", command, folder / "none")
