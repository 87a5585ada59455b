"""batchrsa keys and batchrsa remove, and the keystore's lock and crash safety."""

import fcntl
import itertools
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from guide import Host
from harness import BATCHRSA, run, wait_until
from messages import assert_failed

pytestmark = pytest.mark.sanitize


class KeyHost(Host):
    def __init__(self, folder):
        super().__init__(folder, "keys.md")
        self.refs = self.etc / "batchrsa/refs"
        self.sites = self.etc / "batchrsa/sites"
        self.sites.mkdir()
        self.folders = ("--refs-dir", self.refs, "--sites-dir", self.sites)

    def add(self, name, key):
        self.shell('batchrsa import --replace --name "$N" "$K"', {"N": name, "K": key.key})

    def listed(self, *names):
        return self.daemon.cli("keys", "--json", *self.folders, *names).json()

    def remove(self, *arguments):
        folders = ("--keys-dir", self.keys, *self.folders)
        return self.daemon.cli("remove", *folders, *arguments, check=False)

    def get_key_id(self, public_file):
        return run(BATCHRSA, "keyref", "--id", public_file).text.strip()

    def files(self):
        return sorted(self.etc.rglob("*"))

    def refuses(self, name, message, *options):
        before = self.files()
        result = self.remove(*options, name)
        assert (result.returncode, self.files()) == (1, before)
        assert message in result.stderr


@pytest.fixture
def host(folder):
    with KeyHost(folder) as running:
        yield running


def test_keys_are_listed_by_name(host, keystore, ordinary_key):
    host.add("site10", ordinary_key)
    host.add("site9", keystore.elliptic())
    host.add("alias", keystore.elliptic())
    host.add("mail", keystore.elliptic("ED25519"))
    host.add("shop", keystore.elliptic("P-384"))
    (shop,) = host.keys.glob("shop-*")
    host.daemon.config_path.write_text(
        f"operations = sign\n[family shop]\nkeys = {shop}\nusers = root, {os.geteuid()}\n"
    )
    host.daemon.cli("reload")
    site = host.sites / "example.com.pem"
    site.write_bytes((host.refs / "site10.ref").read_bytes() + ordinary_key.crt.read_bytes())
    before = int(time.time()) - 1
    host.daemon.cli("check", host.refs / "shop.ref")

    rows = {row["name"]: row for row in host.listed()}
    assert [(name, row["type"]) for name, row in rows.items()] == [
        ("alias", "P-256"),
        ("mail", "Ed25519"),
        ("shop", "P-384"),
        ("site9", "P-256"),
        ("site10", "RSA-2048"),
    ]
    assert rows["site10"]["references"] == [str(host.refs / "site10.ref"), str(site)]
    assert rows["shop"]["files"] == [str(shop)]
    assert rows["shop"]["rules"] == [f"[shop] users=root,{os.geteuid()}"]
    assert rows["mail"]["rules"] == ["[no section] operations=sign"]
    assert rows["shop"]["last_used"] >= before
    assert rows["mail"]["last_used"] is None
    assert [row["name"] for row in host.listed("site*", "mail")] == ["mail", "site9", "site10"]

    heading, line = host.daemon.cli("keys", *host.folders, "shop").text.splitlines()
    assert line.split()[:3] == ["shop", "P-384", rows["shop"]["id"][:12]]
    assert line[heading.index("REFERENCES") :] == str(host.refs / "shop.ref")
    unknown = host.daemon.cli("keys", *host.folders, "nothing", check=False)
    assert (unknown.returncode, unknown.text) == (1, "")


@pytest.mark.root
def test_other_users_get_no_list(host):
    program = host.folder / "batchrsa"
    host.shell(f"install {BATCHRSA} {program}")
    command = f"setpriv --reuid nobody --clear-groups {program} keys"
    assert_failed(host.shell(command, check=False), "no permission", "root")


def test_remove_undoes_an_import(host, keystore, ordinary_key):
    host.add("shop-2", keystore.elliptic("P-384"))
    before = host.files()
    host.add("shop", ordinary_key)
    assert host.remove("shop").returncode == 0
    assert host.files() == before
    assert [row["name"] for row in host.listed() if not row["retiring"]] == ["shop-2"]
    assert ordinary_key.key.exists()
    host.refuses("shop", "no imported key")
    host.refuses("../keys/shop-2", "no imported key", "--force")


def test_a_key_that_may_be_in_use_stays_unless_forced(host, keystore):
    for name in ("used", "old", "away"):
        host.add(name, keystore.elliptic(name=name))
    host.daemon.cli("check", host.refs / "used.ref")
    host.refuses("used", "it was used")
    assert host.remove("--idle", "0", "used").returncode == 0

    os.utime(next(host.keys.glob("old-*")), (0, 0))
    host.add("old", keystore.elliptic(name="old"))
    host.refuses("old", "in use")
    assert host.remove("--force", "old").returncode == 0

    host.daemon.stop()
    host.refuses("away", "no daemon")
    assert host.remove("--force", "away").returncode == 0
    assert [*host.keys.iterdir(), *host.refs.iterdir()] == []


def test_force_does_not_override_a_reference(host, keystore):
    host.add("shop", keystore.elliptic())
    site_file = host.sites / "site.pem"
    shutil.copy(host.refs / "shop.ref", site_file)
    host.refuses("shop", str(site_file), "--force")
    host.daemon.stop()
    host.refuses("shop", str(site_file), "--force")
    site_file.write_bytes(b"")
    assert host.remove("--force", "shop").returncode == 0


def test_a_malformed_duplicate_does_not_replace_a_referenced_key_file(host, keystore):
    """The daemon keeps such a file's key in memory, but only until it restarts."""
    for name in ("shop", "alias"):
        host.add(name, keystore.elliptic())
    (duplicate,) = host.keys.glob("alias-*")
    contents = duplicate.read_bytes()
    duplicate.write_bytes(contents[:100])
    host.refuses("shop", str(duplicate))
    duplicate.write_bytes(contents)
    assert host.remove("shop").returncode == 0


def test_a_key_that_the_daemon_needs_stays_even_if_forced(host, keystore):
    host.add("shop", keystore.elliptic())
    (copy,) = host.keys.iterdir()
    host.daemon.config_path.write_text(f"[family shop]\nkeys = {copy}\n")
    host.daemon.cli("reload")
    host.refuses("shop", "shop", "--force")
    host.daemon.config_path.write_text("no such setting\n")
    host.refuses("shop", "nothing is removed", "--force")
    host.daemon.config_path.write_text("")
    host.daemon.restart()
    host.daemon.cli("check", host.refs / "shop.ref")


@pytest.mark.parametrize("alias", ["symlink", "setting", "setting with a symlinked directory"])
def test_a_file_that_the_daemon_requires_under_another_path_is_kept(host, keystore, alias):
    for name in ("shop", "spare"):
        host.add(name, keystore.elliptic())
    (key_file,) = host.keys.glob("shop-*")
    if alias == "symlink":
        (host.keys / "a-link.key").symlink_to(key_file)
    else:
        (host.folder / "alias").symlink_to(host.keys)
        path = key_file if alias == "setting" else host.folder / "alias" / key_file.name
        # No reload follows: the config that counts is the one of the daemon's next start.
        host.daemon.config_path.write_text(f"[family shop]\nkeys = {path}\n")
    host.refuses("shop", "`keys`", "--force")
    assert host.remove("spare").returncode == 0
    host.daemon.restart()
    host.daemon.cli("check", host.refs / "shop.ref")


def test_a_key_with_more_files_than_the_daemon_lists_is_removed(host, keystore):
    for name in "abcde":
        host.add(name, keystore.elliptic())
    assert host.remove("e").returncode == 0
    assert sorted(path.name[0] for path in host.keys.iterdir()) == list("abcd")


@pytest.mark.parametrize("selector", ["{id}", "{id:.12}", "{upper_id:.6}", "shop-{id:.12}"])
def test_an_id_removes_only_the_old_key_after_replace(host, keystore, ordinary_key, selector):
    host.add("shop", ordinary_key)
    host.add("shop", keystore.elliptic())
    old_id, new_id = host.get_key_id(ordinary_key.crt), host.get_key_id(host.refs / "shop.ref")
    for listed_id in (old_id, new_id):
        host.refuses("shop", f"shop-{listed_id[:12]}", "--force")
    host.refuses(old_id[:5], "no imported key", "--force")

    assert host.remove(selector.format(id=old_id, upper_id=old_id.upper())).returncode == 0
    assert [path.name for path in host.keys.iterdir()] == [f"shop-{new_id}.key"]
    host.daemon.cli("check", host.refs / "shop.ref")


def test_an_id_with_two_names_or_equal_to_a_name_is_ambiguous(host, keystore, ordinary_key):
    key_id = host.get_key_id(ordinary_key.crt)
    host.add("shop", ordinary_key)
    host.add(key_id[:8], keystore.elliptic())
    host.refuses(key_id[:8], "ambiguous", "--force")
    host.add("alias", ordinary_key)
    host.refuses(key_id, "ambiguous", "--force")

    assert host.remove(f"alias-{key_id}").returncode == 0
    assert not (host.refs / "alias.ref").exists()
    host.daemon.restart()
    host.daemon.cli("check", host.refs / "shop.ref")


@pytest.mark.parametrize("path", ["refs/other.ref", "sites/site.pem", "sites/site.previous"])
def test_any_reference_protects_its_key_even_if_malformed(host, keystore, path):
    host.add("shop", keystore.elliptic())
    shutil.copy(keystore.elliptic("P-521").key, host.sites / "unsupported.pem")
    reference = host.etc / "batchrsa" / path
    contents = (host.refs / "shop.ref").read_bytes()
    for size in (len(contents), 100, 0):
        reference.write_bytes(contents[:size])
        host.refuses("shop", str(reference))
    reference.unlink()
    assert host.remove("shop").returncode == 0


def test_a_reference_is_deleted_only_with_the_key_that_it_names(host, keystore, ordinary_key):
    host.add("shop", ordinary_key)
    host.add("mail", keystore.elliptic())
    shutil.copy(host.refs / "shop.ref", host.refs / "mail.ref")
    assert host.remove("shop", "mail").returncode == 1
    host.daemon.restart()
    host.daemon.cli("check", host.refs / "shop.ref", host.refs / "mail.ref")


def test_of_two_concurrent_imports_under_one_name_one_fails(host, family):
    def count_lock_waiters():
        lines = Path("/proc/locks").read_text().splitlines()
        return sum("->" in line and f":{host.keys.stat().st_ino} " in line for line in lines)

    def import_key(member):
        options = ("--keys-dir", host.keys, "--refs-dir", host.refs, "--name", "shop")
        return host.daemon.cli("import", *options, member.key, check=False).returncode

    with ThreadPoolExecutor() as pool:
        directory_fd = os.open(host.keys, os.O_RDONLY)
        try:
            fcntl.flock(directory_fd, fcntl.LOCK_EX)
            results = pool.map(import_key, (family[0], family[1]))
            wait_until(lambda: count_lock_waiters() == 2, "both imports to wait for the lock")
        finally:
            os.close(directory_fd)
    exit_statuses = list(results)
    assert sorted(exit_statuses) == [0, 1]
    key_id = host.get_key_id(family[exit_statuses.index(0)].crt)
    assert host.get_key_id(host.refs / "shop.ref") == key_id
    assert [path.name for path in host.keys.iterdir()] == [f"shop-{key_id}.key"]


def kill_at_each_system_call(host, subcommand, *arguments):
    """Yields after each run that was killed on entry to a system call that changes state."""
    directories = ("--keys-dir", host.keys, "--refs-dir", host.refs)
    command = (BATCHRSA, subcommand, "--socket", host.daemon.socket, *directories, *arguments)
    snapshot = host.folder / "snapshot"
    run("cp", "-a", host.etc, snapshot)
    # LeakSanitizer does not work under ptrace.
    env = {"LSAN_OPTIONS": "detect_leaks=0"}
    for calls in ("?unlink", "unlinkat", "linkat", "?renameat,renameat2", "fsync", "connect"):
        for index in itertools.count(1):
            for directory in ("keys", "refs"):
                for path in (host.etc / "batchrsa" / directory).iterdir():
                    path.unlink()
            run("cp", "-aT", snapshot, host.etc)
            strace = ("strace", "-o", os.devnull, f"--inject={calls}:signal=KILL:when={index}")
            result = run(*strace, *command, env=env, check=False)
            if result.returncode != -signal.SIGKILL:
                assert result.returncode == 0, result.stderr
                break
            yield command


def assert_references_work(host):
    """Without a grace period, the daemon has exactly the keys that a restart would load."""
    host.daemon.cli("reload", "--no-grace")
    host.daemon.cli("check", *host.refs.glob("*.ref"))


def test_remove_can_be_killed_at_any_point(host, keystore):
    host.add("other", keystore.elliptic(name="other"))
    expected_files = host.files()
    host.add("shop", keystore.elliptic())
    kill_count = 0
    for command in kill_at_each_system_call(
        host, "remove", "--sites-dir", host.sites, "--idle", "0", "shop"
    ):
        kill_count += 1
        assert_references_work(host)
        run(*command, check=False)
        assert host.files() == expected_files
    assert kill_count >= 5


def test_import_can_be_killed_at_any_point(host, keystore):
    old_key, new_key = keystore.elliptic(name="old"), keystore.elliptic(name="new")
    host.add("shop", old_key)
    new_id = host.get_key_id(new_key.crt)
    expected_files = {*host.keys.iterdir(), host.keys / f"shop-{new_id}.key"}
    kill_count = 0
    for command in kill_at_each_system_call(
        host, "import", "--replace", "--name", "shop", new_key.key
    ):
        kill_count += 1
        assert_references_work(host)
        run(*command)
        assert set(host.keys.iterdir()) == expected_files
        assert host.get_key_id(host.refs / "shop.ref") == new_id
    assert kill_count >= 8


@pytest.mark.parametrize("mode", [0o700, 0o755], ids=["private", "readable"])
@pytest.mark.parametrize("subcommand", ["remove", "import"])
def test_keys_staged_by_an_earlier_release_are_reported_and_restored(
    host, keystore, mode, subcommand
):
    host.add("shop", keystore.elliptic())
    expected_files = host.files()
    (key_file,) = host.keys.iterdir()
    staging = host.keys / ".removing"
    staging.mkdir()
    staging.chmod(mode)
    key_file.rename(staging / key_file.name)

    reported_path = staging / key_file.name if mode == 0o755 else staging
    for result in (
        host.daemon.cli("reload", "--no-grace", check=False),
        run(*host.daemon.command, "-t", check=False),
    ):
        assert result.returncode == 1
        assert str(reported_path) in result.stderr

    result = host.daemon.cli(subcommand, "--keys-dir", host.keys, "no-such-key", check=False)
    assert str(key_file) in result.stderr
    assert host.files() == expected_files
    host.daemon.cli("check", host.refs / "shop.ref")
    host.daemon.cli("reload")
