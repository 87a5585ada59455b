"""Reloading the config and the keys, and the grace period."""

import os
import shutil
import signal
import stat

import pytest
from harness import SANITIZED, run
from messages import assert_failed, assert_reported
from wire import HOLD, Client, Key, ask, assert_signs, outcome

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def old(ordinary_key):
    return Key(ordinary_key.key)


@pytest.fixture(scope="module")
def new(family):
    return Key(family[0].key)


@pytest.fixture
def keys(folder, ordinary_key):
    """A folder that holds the old key, as site.key."""
    (folder / "keys").mkdir()
    shutil.copy(ordinary_key.key, folder / "keys/site.key")
    return folder / "keys"


def test_sighup_loads_a_new_key(start_daemon, keys, family, old, new):
    daemon = start_daemon(keys=[keys])
    assert ask(daemon, new.sign()) == "unknown_key"
    shutil.copy(family[0].key, keys)
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    assert_reported(daemon.log(), "reloaded", "2 keys", "1 added", "0 removed")
    assert_signs(daemon, old)
    assert_signs(daemon, new)


def test_a_replaced_key_retires_unlisted_until_no_grace(start_daemon, keys, family, old, new):
    daemon = start_daemon(keys=[keys])
    shutil.copy(family[0].key, keys / "site.key")
    assert "1 added, 1 removed, 1 retiring" in daemon.cli("reload").text
    assert "0 added, 0 removed, 1 retiring" in daemon.cli("reload").text
    assert_signs(daemon, old)
    with Client(daemon.socket) as client:
        assert [entry.id for entry in client.list_keys()] == [new.id]
        everything = client.list_keys(include_retiring=True)
        assert {entry.id: entry.retiring for entry in everything} == {old.id: True, new.id: False}
    assert "0 retiring" in daemon.cli("reload", "--no-grace").text
    assert ask(daemon, old.sign()) == "unknown_key"
    assert_signs(daemon, new)


def test_a_file_is_known_by_its_bytes_and_not_by_its_times(start_daemon, keys, family, old, new):
    path = keys / "site.key"
    contents = [family[0].key.read_bytes().ljust(2000), path.read_bytes().ljust(2000)]
    path.write_bytes(contents[1])
    daemon = start_daemon("--grace", "0s", keys=[keys])
    for content, present, gone in zip(contents, (new, old), (old, new), strict=True):
        assert "0 added, 0 removed" in daemon.cli("reload").text
        before = path.stat()
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert "1 added, 1 removed" in daemon.cli("reload").text
        assert_signs(daemon, present)
        assert ask(daemon, gone.sign()) == "unknown_key"


def test_an_unchanged_file_is_judged_again_when_its_passphrase_changes(start_daemon, folder, keys):
    passphrase = folder / "passphrase"
    passphrase.write_text("first\n")
    plain = (keys / "site.key").read_bytes()
    run(
        "openssl",
        "pkey",
        "-aes128",
        "-passout",
        "pass:first",
        "-out",
        keys / "site.key",
        input=plain,
    )
    daemon = start_daemon("--passphrase-file", passphrase, keys=[keys])
    daemon.cli("reload")
    passphrase.write_text("another\n")
    for _ in range(2):
        assert "wrong passphrase" in daemon.cli("reload", check=False).stderr


def test_the_grace_period_ends_by_itself(start_daemon, folder, family, new):
    copy = family.copy(folder / "family")
    daemon = start_daemon("--grace", "100ms", keys=[copy.private])
    sibling = Key(copy[1].key)
    copy[0].key.unlink()
    assert "1 retiring" in daemon.cli("reload").text
    copy[1].key.unlink()  # not noticed: only a reload reads files
    daemon.wait_for(lambda: ask(daemon, new.sign()) == "unknown_key", "the key to go")
    assert_signs(daemon, sibling)
    assert (daemon.status()["keys"], daemon.status()["retiring_keys"]) == (7, 0)


def test_a_key_that_comes_back_is_in_service_again(start_daemon, keys, ordinary_key):
    daemon = start_daemon(keys=[keys])
    (keys / "site.key").unlink()
    daemon.cli("reload")
    shutil.copy(ordinary_key.key, keys / "other.key")
    assert_reported(daemon.cli("reload").text, "1 key ", "1 added", "0 removed", "0 retiring")
    assert daemon.status()["families"][0]["name"] == str(keys / "other.key")


@pytest.mark.parametrize("length", [0, 700])
def test_a_bad_file_keeps_its_key_and_holds_up_no_other(
    start_daemon, keys, family, old, new, length
):
    daemon = start_daemon("--grace", 0, keys=[keys])
    os.truncate(keys / "site.key", length)
    shutil.copy(family[0].key, keys)
    for _ in range(2):
        result = daemon.cli("reload", check=False)
        assert result.returncode == 1
        assert "site.key" in result.stderr
        assert "stays in service" in result.stderr
        assert_signs(daemon, old)
        assert_signs(daemon, new)
    (keys / "site.key").unlink()
    daemon.cli("reload")
    assert ask(daemon, old.sign()) == "unknown_key"


@pytest.mark.parametrize("garbage", ["", "not a key"])
def test_a_garbled_file_keeps_its_key_whatever_its_name(
    start_daemon, keys, ordinary_key, old, garbage
):
    path = (keys / "site.key").rename(keys / "example.com")
    (keys / "notes").write_text(garbage)
    daemon = start_daemon("--grace", 0, keys=[keys])
    path.write_text(garbage)
    result = daemon.cli("reload", check=False)
    assert (result.returncode, "stays in service" in result.stderr) == (1, True)
    assert daemon.status()["key_problems"] == 1
    assert_signs(daemon, old)

    shutil.copy(ordinary_key.crt, path)  # no damage, but something else
    daemon.cli("reload")
    assert ask(daemon, old.sign()) == "unknown_key"


def test_a_bad_file_in_two_places_of_the_config_does_not_grow_memory(start_daemon, keys, old):
    daemon = start_daemon(config=f"keys = {keys}\n[family a]\nkeys = {keys}\noperations = sign\n")
    os.truncate(keys / "site.key", 700)
    with Client(daemon.socket) as client:
        client.call({"reload": {}})
        before = daemon.resident_bytes()
        for _ in range(19):
            assert client.call({"reload": {}}).reload_report.problem_count == 2
        assert SANITIZED or daemon.resident_bytes() - before < 8 << 20
        old.check_signature(client.call(old.sign()))
        assert client.ask(old.premaster(bytes(old.size))) == "not_permitted"


def test_a_missing_folder_keeps_its_keys(start_daemon, keys, old):
    daemon = start_daemon("--grace", 0, config=f"keys = {keys}/\n")
    keys.rename(keys.with_name("away"))
    assert daemon.cli("reload", check=False).returncode == 1
    assert_signs(daemon, old)


def test_a_report_of_many_problems_fits_a_frame(start_daemon, keys):
    daemon = start_daemon(keys=[keys])
    for number in range(60):
        (keys / os.fsdecode(b"\xff" * 200 + b"%d.key" % number)).write_text("not a key")
    assert_failed(daemon.cli("reload", check=False), "36 more")


@pytest.mark.parametrize(
    ("line", "cause"), [("wokers = 1", ":2: unknown setting"), ("max-keys = 1", "max-keys is 1")]
)
def test_a_bad_config_changes_nothing(start_daemon, keys, family, old, new, line, cause):
    daemon = start_daemon(keys=[keys])
    shutil.copy(family[0].key, keys)
    daemon.config_path.write_text(f"policy = fixed\n{line}\n")
    result = daemon.cli("reload", check=False)
    assert result.returncode == 1
    assert cause in result.stderr
    assert ask(daemon, new.sign()) == "unknown_key"
    assert_signs(daemon, old)
    status = daemon.status()
    assert (status["policy"], status["reloads"], status["reloads_failed"]) == ("adaptive", 0, 1)


def test_settings_apply_or_are_said_to_wait(start_daemon, keys):
    daemon = start_daemon(keys=[keys], config="workers = 1\n")
    daemon.config_path.write_text("workers = 2\npolicy = deadline\nsocket-mode = 0600\n")
    assert_reported(daemon.cli("reload").stderr, "workers", "restart")
    assert (daemon.status()["workers"], daemon.status()["policy"]) == (1, "deadline")
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600


def test_queued_requests_outlive_their_key(start_daemon, folder, family, new):
    copy = family.copy(folder / "family")
    settings = "policy = fixed\nbatch = 16\ntimeout = {}\n"
    daemon = start_daemon(keys=[copy.private], config=settings.format("1h"))
    with Client(daemon.socket) as client:
        waiting = client.send(new.sign())
        copy[0].key.unlink()
        assert client.ask({"reload": {"no_grace": True}}) == "none"
        assert client.ask(new.sign()) == "unknown_key"
        daemon.config_path.write_text(settings.format("1ms"))
        daemon.cli("reload")
        new.check_signature(client.receive_all([waiting])[0])
    assert daemon.status()["families"][0]["signs"] == 1


def test_an_unchanged_family_keeps_its_queue(start_daemon, family, keys, new):
    daemon = start_daemon(*HOLD, keys=[family.private, keys])
    with Client(daemon.socket) as client:
        client.send(new.sign())
        (keys / "site.key").unlink()
        assert client.ask({"reload": {"no_grace": True}}) == "none"
        assert [each["queued"] for each in daemon.status()["families"]] == [1]


def test_requests_are_served_while_a_reload_is_stuck(start_daemon, keys, old):
    daemon = start_daemon(keys=[keys])
    daemon.config_path.unlink()
    os.mkfifo(daemon.config_path)  # reading it takes as long as the test likes
    with Client(daemon.socket) as client:
        with Client(daemon.socket) as impatient:
            impatient.send({"reload": {}})
            impatient.status()
        reload = client.send({"reload": {}})
        old.check_signature(client.call(old.sign()))
        with daemon.config_path.open("w") as pipe:
            daemon.config_path.unlink()
            daemon.config_path.write_text("policy = deadline\n")
            pipe.write("policy = fixed\n")
        assert outcome(client.receive_all([reload])[0]) == "none"
        assert client.status().policy == "deadline"


def test_reloads_under_load_lose_nothing(start_daemon, folder, family):
    copy = family.copy(folder / "family")
    daemon = start_daemon("--workers", 2, "--overload-wait", 0, keys=[copy.private])
    members = [Key(member.key) for member in family][:7] * 6
    with Client(daemon.socket) as client:
        for turn in range(12):
            if turn % 2 == 0:
                copy[7].key.unlink()
            else:
                shutil.copy(family[7].key, copy[7].key)
            signs = [member.sign() for member in members]
            report, *responses = client.call_all([{"reload": {"no_grace": True}}, *signs])
            assert report.reload_report.keys == 7 + turn % 2
            for member, response in zip(members, responses, strict=True):
                member.check_signature(response)
