"""Who may do what: the socket's permissions and the [family] sections."""

import os
import re
import shutil
import stat

import pytest
from harness import BATCHRSAD, ROOT, Process, run
from messages import assert_reported
from wire import Client, Key, acting_as, ask, assert_signs

pytestmark = pytest.mark.sanitize

OTHER = 61234  # a user and a group that are not ours, and need not exist


@pytest.fixture(scope="module")
def key(ordinary_key):
    return Key(ordinary_key.key)


def outcomes(daemon, key):
    """Of a signature, a decryption and a premaster."""
    requests = [key.sign(), key.decrypt(key.encrypt(b"x")), key.premaster(bytes(key.size))]
    return [ask(daemon, request) for request in requests]


def test_the_socket_is_0660_whatever_the_umask(start_daemon, ordinary_key):
    for umask in (0, 0o077):
        daemon = start_daemon(keys=[ordinary_key.key], umask=umask)
        assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


@pytest.mark.root
def test_the_sockets_owner_and_group(start_daemon, ordinary_key, key):
    daemon = start_daemon("--socket-owner", OTHER, "--socket-group", 7, keys=[ordinary_key.key])
    assert (daemon.socket.stat().st_uid, daemon.socket.stat().st_gid) == (OTHER, 7)
    with acting_as(OTHER + 1, 7):
        assert_signs(daemon, key)
    with acting_as(OTHER + 1, OTHER), pytest.raises(PermissionError):
        Client(daemon.socket)


def test_the_sockets_new_folder_lets_clients_in_whatever_the_umask(folder, ordinary_key):
    command = (BATCHRSAD, "--keys", ordinary_key.key, "--socket", folder / "new/socket")
    with Process(*command, log_path=folder / "log", umask=0o077) as daemon:
        daemon.wait_for_log("is ready")
    assert stat.S_IMODE((folder / "new").stat().st_mode) == 0o755


@pytest.mark.root
@pytest.mark.parametrize("left", ["", "socket-owner = 1", "socket-group = 1"])
def test_a_reload_takes_the_socket_back(start_daemon, ordinary_key, left):
    config = f"socket-owner = {OTHER}\nsocket-group = {OTHER}\n"
    daemon = start_daemon(keys=[ordinary_key.key], config=config)
    daemon.config_path.write_text(left)
    assert daemon.cli("reload").stderr == ""
    assert daemon.socket.stat().st_uid == (1 if "owner" in left else os.geteuid())
    assert daemon.socket.stat().st_gid == (1 if "group" in left else os.getegid())


def test_each_reload_reports_a_socket_that_it_could_not_change(start_daemon, ordinary_key):
    prefix = ["setpriv", "--bounding-set=-chown"] if os.geteuid() == 0 else []
    daemon = start_daemon(keys=[ordinary_key.key], prefix=prefix)
    daemon.config_path.write_text(f"socket-owner = {OTHER}\n")
    for _ in range(2):
        assert_reported(daemon.cli("reload").stderr, "socket", "owner", "not be changed")
    daemon.config_path.write_text("")
    assert daemon.cli("reload").stderr == ""


def test_a_section_that_restricts_nothing_is_named(folder, family):
    def check(path):
        (folder / "conf").write_text(f"[family a]\nkeys = {path}\noperations = sign\n")
        result = run(BATCHRSAD, "-t", "-c", folder / "conf", "--keys", family.private, check=False)
        return result.returncode, f"[family a]: {path} gives no key" in result.stderr

    (folder / "empty").mkdir()
    assert check(family.private) == (0, False)
    assert check(folder / "empty") == (0, True)
    assert check(family.public) == (1, True)


def test_a_section_limits_the_whole_family_and_no_other(start_daemon, family, ordinary_key, key):
    config = f"[family tokens]\nkeys = {family[0].key}\noperations = sign\n"
    daemon = start_daemon(keys=[family.private, ordinary_key.key], config=config)
    sibling = Key(family[5].key)
    assert outcomes(daemon, sibling) == ["none", "not_permitted", "not_permitted"]
    assert outcomes(daemon, key) == ["none", "none", "none"]
    assert_reported(daemon.log(), "not permitted", "decrypt", family[5].key, f"pid {os.getpid()}")
    with Client(daemon.socket) as client:
        entry = client.list_keys(family_of=sibling.id)[0]
    assert (entry.may_sign, entry.may_decrypt, entry.may_premaster) == (True, False, False)


def test_sections_add_up_and_name_their_callers(start_daemon, ordinary_key, key):
    grants = [
        ("sign", f"users = {OTHER}, {os.geteuid()}"),
        ("premaster", f"groups = {os.getegid()}"),
    ]
    grants.append(("decrypt", f"users = {OTHER}\ngroups = {OTHER}"))
    config = "".join(
        f"[family {operation}]\nkeys = {ordinary_key.key}\noperations = {operation}\n{callers}\n"
        for operation, callers in grants
    )
    assert outcomes(start_daemon(config=config), key) == ["none", "not_permitted", "none"]


def test_a_family_that_is_not_the_callers_is_not_listed(start_daemon, ordinary_key, key):
    daemon = start_daemon(config=f"[family a]\nkeys = {ordinary_key.key}\nusers = {OTHER}\n")
    with Client(daemon.socket) as client:
        assert client.list_keys() == []
        (entry,) = client.list_keys(family_of=key.id)  # as the daemon's user
        assert not (entry.may_sign or entry.may_decrypt or entry.may_premaster)
        client.call_all([key.sign()] * 500)
    assert 1 <= daemon.log().count("not permitted") < 20
    assert daemon.status()["errors"]["not_permitted"] == 500


@pytest.mark.root
def test_other_users(start_daemon, ordinary_key, key):
    config = f"[family a]\nkeys = {ordinary_key.key}\nusers = {OTHER}\ngroups = {OTHER}\n"
    daemon = start_daemon("--socket-mode", "0666", config=config)
    for credentials in [(OTHER, 1), (1, OTHER), (1, 1, [2, OTHER])]:
        with acting_as(*credentials):
            assert_signs(daemon, key)
            assert ask(daemon, {"reload": {}}) == "not_permitted"
    with acting_as(1, 1, [2]):
        assert ask(daemon, key.sign()) == "not_permitted"
    assert "not permitted: reload" in daemon.log()


def assert_only_monitors(daemon, key):
    assert outcomes(daemon, key) == ["not_permitted"] * 3
    assert {ask(daemon, {name: {}}) for name in ("list_keys", "reload")} == {"not_permitted"}
    assert ask(daemon, {"get_status": {}}) == "none"


def test_the_monitor_user_gets_only_the_status(start_daemon, ordinary_key, key):
    config = f"[family a]\nkeys = {ordinary_key.key}\nusers = {os.geteuid()}\n"
    daemon = start_daemon("--monitor-user", os.geteuid(), config=config)
    assert_only_monitors(daemon, key)
    assert_reported(daemon.log(), "not permitted", "monitor-user", "pid")
    assert_signs(start_daemon("--monitor-user", OTHER, config=config), key)


@pytest.mark.root
def test_the_exporters_user_is_the_monitor_by_default(start_daemon, folder, ordinary_key, key):
    if run("unshare", "--mount", "true", check=False).returncode != 0:
        pytest.skip("needs a mount namespace, to give the daemon users of its own")
    unit = (ROOT / "systemd/batchrsa-exporter.service").read_text()
    (name,) = re.findall(r"^User=(.*)", unit, re.MULTILINE)
    assert f"\nu {name} " in (ROOT / "systemd/batchrsa.sysusers").read_text()
    (folder / "passwd").write_text(f"{name}:x:{OTHER}:{OTHER}::/:/bin/false\n")
    script = 'mount --bind "$0" /etc/passwd && exec "$@"'
    prefix = ("unshare", "--mount", "sh", "-c", script, folder / "passwd")
    daemon = start_daemon("--socket-mode", "0666", keys=[ordinary_key.key], prefix=prefix)
    assert_signs(daemon, key)
    with acting_as(OTHER, OTHER):
        assert_only_monitors(daemon, key)


def test_a_reload_changes_what_open_connections_may_do(start_daemon, ordinary_key, key):
    daemon = start_daemon(keys=[ordinary_key.key])
    with Client(daemon.socket) as client:
        assert client.ask(key.sign()) == "none"
        daemon.config_path.write_text(f"[family a]\nkeys = {ordinary_key.key}\nusers = {OTHER}\n")
        daemon.cli("reload")
        assert client.ask(key.sign()) == "not_permitted"


def test_no_mishap_lifts_a_restriction(start_daemon, folder, ordinary_key, key):
    (folder / "keys").mkdir()
    path = shutil.copy(ordinary_key.key, folder / "keys/a.key")
    config = "keys = keys\n[family a]\nkeys = keys/a.key\noperations = decrypt\n"
    daemon = start_daemon(config=config)
    restricted = ["not_permitted", "none", "not_permitted"]

    daemon.config_path.write_text(config.replace("a.key", "mistyped.key"))
    assert "nothing changed" in daemon.cli("reload", check=False).stderr
    assert outcomes(daemon, key) == restricted

    daemon.config_path.write_text(config)
    path.write_text("damaged")
    assert "stays in service" in daemon.cli("reload", check=False).stderr
    assert outcomes(daemon, key) == restricted

    daemon.config_path.write_text("keys = keys\n")
    path.unlink()
    assert "1 retiring" in daemon.cli("reload").text
    assert outcomes(daemon, key) == restricted
