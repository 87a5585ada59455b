"""The permissions of keys in service and of retiring keys, and what a caller may learn."""

import shutil
import struct

import pytest
from harness import BATCHRSAD, run
from messages import assert_failed, assert_reported
from wire import Client, Key, acting_as, ask

pytestmark = [pytest.mark.sanitize, pytest.mark.root]

WEB, NOBODY, APP = 61234, 61235, 61236
OPEN = ("--socket-mode", "0666")
SECTION = f"[family web]\nkeys = keys/web\nusers = {WEB}\n"
PLAIN = "keys = keys\n" + SECTION
EVERYONE = {0, WEB, NOBODY, APP}


@pytest.fixture(scope="module")
def site(ordinary_key):
    return Key(ordinary_key.key)


@pytest.fixture(scope="module")
def spare(family):
    return Key(family[0].key)


@pytest.fixture
def keys(folder, ordinary_key, family):
    """web/site.key is the section's, and spare.key is no section's."""
    for name in ("web", "old"):
        (folder / "keys" / name).mkdir(parents=True)
    shutil.copy(ordinary_key.key, folder / "keys/web/site.key")
    shutil.copy(family[0].key, folder / "keys/spare.key")
    return folder / "keys"


def signers(daemon, key):
    allowed = set()
    for uid in (0, WEB, NOBODY, APP):
        with acting_as(uid, uid):
            if ask(daemon, key.sign()) == "none":
                allowed.add(uid)
    return allowed


def move(keys):
    (keys / "web/site.key").rename(keys / "old/site.key")


def truncate(keys):
    shutil.copy(keys / "web/site.key", keys / "old/site.key")
    (keys / "web/site.key").write_text("")


def dangle(keys):
    move(keys)
    (keys / "web/site.key").symlink_to("gone")


def copy_and_delete(keys):
    shutil.copy(keys / "web/site.key", keys / "site.key")
    (keys / "web/site.key").unlink()


def format_section(*lines, name="web", path="keys/web"):
    return "\n".join([f"[family {name}]", f"keys = {path}", *lines, ""])


# The rules, the signers of the section's key and of the spare key, and the keys that -t names.
PERMISSION_CASES = {
    "no rule": ("", EVERYONE, EVERYONE, []),
    "default rule": (f"users = {APP}\n", {0, APP}, {0, APP}, []),
    "default rule by group": (f"groups = {APP}\n", {0, APP}, {0, APP}, []),
    "default rule without callers": ("operations = sign\n", {0}, {0}, ["site", "spare"]),
    "default rule without signing": ("users = *\noperations = decrypt\n", set(), set(), []),
    "section": (SECTION, {WEB}, {0}, ["spare"]),
    "section by group": (format_section(f"groups = {WEB}"), {WEB}, {0}, ["spare"]),
    "section for all users": (format_section("users = *"), EVERYONE, {0}, ["spare"]),
    "section without callers": (format_section(), {0}, {0}, ["site", "spare"]),
    "section for clients": (format_section("clients = web1"), set(), {0}, ["spare"]),
    "section limits default rule": (f"users = {APP}, {WEB}\n{SECTION}", {WEB}, {0, WEB}, ["spare"]),
    "section includes default rule": (f"users = {WEB}\n{SECTION}", {WEB}, {0, WEB}, []),
    "sections add up": (
        SECTION + format_section(f"users = {APP}", name="all", path="keys"),
        {WEB, APP},
        {APP},
        [],
    ),
}


@pytest.mark.parametrize("case", PERMISSION_CASES)
def test_permissions_depend_only_on_config_and_files(start_daemon, keys, site, spare, case):
    rules, site_signers, spare_signers, named_keys = PERMISSION_CASES[case]
    daemon = start_daemon(*OPEN, config=f"keys = keys\nusers = {NOBODY}\n")

    def get_signers():
        return signers(daemon, site), signers(daemon, spare)

    daemon.config_path.write_text("keys = keys\n" + rules)
    daemon.cli("reload")
    assert get_signers() == (site_signers, spare_signers)
    report = run(BATCHRSAD, "-t", "-c", daemon.config_path).stderr
    assert [name for name in ("site", "spare") if f"/{name}.key: " in report] == named_keys

    original = (keys / "web/site.key").read_bytes()
    for accident in (move, truncate, dangle, copy_and_delete):
        accident(keys)
        daemon.cli("reload", "--no-grace", check=False)
        after_reload = get_signers()
        daemon.restart()
        after_restart = get_signers()
        for actual_site, actual_spare in (after_reload, after_restart):
            assert actual_site - {0} <= site_signers, accident.__name__
            assert actual_spare == spare_signers, accident.__name__
        # A reload keeps the key of a file that has become unreadable.
        if accident in (move, copy_and_delete):
            assert after_reload == after_restart, accident.__name__

        for path in ("old/site.key", "site.key", "web/site.key"):
            (keys / path).unlink(missing_ok=True)
        (keys / "web/site.key").write_bytes(original)
        daemon.cli("reload")
        assert get_signers() == (site_signers, spare_signers)


def test_flag_replaces_the_default_rules_users(start_daemon, keys, spare):
    daemon = start_daemon(*OPEN, "--users", NOBODY, config="keys = keys\nusers = *\n")
    assert signers(daemon, spare) == {0, NOBODY}


def test_uncovered_key_is_reported(start_daemon, keys, spare):
    daemon = start_daemon(*OPEN, config=PLAIN)
    assert f"{keys}/spare.key" in daemon.cli("reload").stderr
    with Client(daemon.socket) as client:
        assert [key.id for key in client.list_keys() if key.uncovered] == [spare.id]


def test_a_config_that_is_emptied_lifts_nothing(start_daemon, keys, site):
    daemon = start_daemon(*OPEN, keys=[keys], config=SECTION)
    for rest in ("", "\n", "# a comm"):
        daemon.config_path.write_text(rest)
        assert_failed(daemon.cli("reload", check=False), daemon.config_path, "every rule")
        assert signers(daemon, site) == {WEB}
    daemon.config_path.write_text("grace = 1h\n")
    assert_reported(daemon.cli("reload").stderr, "every caller", "every key")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (format_section(f"users = {WEB}, {APP}", path="keys/spare.key"), {WEB, APP}),
        (format_section(f"users = {WEB}", path="keys/spare.key"), {WEB}),
        (format_section(f"users = {APP}, {NOBODY}", path="keys/spare.key"), {APP}),
        (format_section("users = *", name="new", path="keys/spare.key"), {WEB, APP}),
        (format_section(f"users = {APP}", name="new", path="keys/spare.key"), {APP}),
        ("keys = keys/spare.key\n", {WEB, APP}),
    ],
)
def test_retiring_key_keeps_at_most_its_permissions(start_daemon, keys, site, rules, expected):
    daemon = start_daemon(*OPEN, config=format_section(f"users = {WEB}, {APP}"))
    daemon.config_path.write_text(rules)
    for _ in range(2):
        daemon.cli("reload")
        assert signers(daemon, site) == expected


def test_revocation_from_a_retiring_key_outlasts_its_section(start_daemon, keys, site):
    other = format_section(f"users = {WEB}, {APP}", name="other", path="keys/spare.key")
    daemon = start_daemon(*OPEN, config=format_section(f"users = {WEB}, {APP}") + other)
    (keys / "web/site.key").unlink()
    for config in (SECTION + other, other, "keys = keys\n"):
        daemon.config_path.write_text(config)
        daemon.cli("reload")
        assert signers(daemon, site) == {WEB}, config


def test_default_rule_revokes_a_retiring_key(start_daemon, keys, spare):
    section = format_section(f"users = {WEB}, {APP}")
    daemon = start_daemon(*OPEN, config=f"keys = keys\nusers = {WEB}, {APP}\n{section}")
    (keys / "spare.key").unlink()
    for default_rule, expected in [
        (f"users = {WEB}, {APP}", {0, WEB, APP}),
        (f"users = {WEB}", {0, WEB}),
        ("", {0, WEB}),
        (f"users = {WEB}\noperations = decrypt", set()),
    ]:
        daemon.config_path.write_text(f"keys = keys\n{default_rule}\n{section}")
        daemon.cli("reload")
        assert signers(daemon, spare) == expected, default_rule


def test_retiring_member_gains_nothing_with_its_family(start_daemon, keys, family, spare):
    shutil.copy(family[1].key, keys / "old/sibling.key")
    daemon = start_daemon(*OPEN, config=format_section(f"users = {WEB}", path="keys"))
    (keys / "spare.key").unlink()
    daemon.config_path.write_text(format_section(f"users = {WEB}, {APP}", path="keys"))
    daemon.cli("reload")
    assert (signers(daemon, spare), signers(daemon, Key(family[1].key))) == ({WEB}, {WEB, APP})


def test_the_status_shows_a_caller_its_own_families(start_daemon, keys, keystore):
    for number in range(30):  # more than a page
        shutil.copy(keystore.ordinary(bits=512, name=f"k{number}").key, keys / f"{number}.key")
    daemon = start_daemon(*OPEN, "--allow-small-keys", "--monitor-user", APP, config=PLAIN)

    def seen_by(uid):
        with acting_as(uid, uid), Client(daemon.socket) as client:
            page = client.call({"get_status": {}}).status
        return page.daemon.keys, [f.name for f in page.families], bool(page.next_page_token)

    assert seen_by(WEB) == (1, [f"{keys}/web/site.key"], False)
    assert seen_by(NOBODY) == (0, [], False)
    assert seen_by(APP) == seen_by(0)
    assert len(daemon.status()["families"]) == seen_by(0)[0] == 32


@pytest.mark.parametrize(("uid", "error"), [(WEB, "unknown_key"), (NOBODY, "not_permitted")])
def test_anothers_key_looks_like_one_that_is_not_loaded(start_daemon, keys, spare, uid, error):
    daemon = start_daemon(*OPEN, config=PLAIN)
    missing = struct.pack("32B", *range(32))

    def probe(key_id):
        with acting_as(uid, uid), Client(daemon.socket) as client:
            assert client.ask(spare.sign(key_id=key_id)) == error
            responses = client.call_all(
                [
                    spare.sign(key_id=key_id, digest=b"short"),
                    {"list_keys": {"family_of": key_id}},
                    *({"list_keys": {"page_token": end * 32 + key_id}} for end in (b"\0", b"\xff")),
                ]
            )
        # A message may repeat the id that the caller sent.
        return [str(response).replace(key_id.hex()[:12], "ID") for response in responses]

    assert probe(spare.id) == probe(missing)
    assert_reported(daemon.log(), "not permitted", "sign", keys / "spare.key")
    assert_reported(daemon.log(), "not loaded", "sign", missing.hex(), "pid")
