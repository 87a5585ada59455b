"""The config file and the flags, as people write them."""

import os
import re
import shutil
import stat

import pytest
from harness import BATCHRSAD, ROOT, run
from messages import assert_failed
from wire import Key, assert_signs

pytestmark = pytest.mark.sanitize


@pytest.fixture
def check(folder, ordinary_key):
    """Runs `batchrsad -t` on a config that lies beside a.key."""
    shutil.copy(ordinary_key.key, folder / "a.key")

    def run_check(text, *flags):
        (folder / "c.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run(BATCHRSAD, "-t", "-c", folder / "c.conf", *flags, check=False)

    return run_check


PLAIN = "# a comment\nworkers = 3\npolicy = deadline\nsocket-mode = 0604\nkeys = a.key\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\n\n \t").replace(" = ", "="),
        PLAIN.replace("a comment", "long " * 20000 + "workers = 1"),
        PLAIN.replace("a.key", "./" * 400 + "a.key"),
        PLAIN.replace("a.key", " " * 300 + "a.key  ; why"),
        PLAIN.replace("\n", "  # why\n").replace("a.key", '"a.key"'),
        PLAIN + "[family a]  # [why]\nkeys = a.key\n",
        PLAIN.replace("socket-mode", "Socket_Mode").replace("deadline", "DEADLINE"),
    ],
    ids=[
        *("plain", "Windows", "CR", "no last LF", "indented", "long", "long value", "wide"),
        *("notes", "note on a section", "case"),
    ],
)
def test_it_reads_the_same_however_it_is_saved(start_daemon, folder, ordinary_key, text):
    shutil.copy(ordinary_key.key, folder / "a.key")
    daemon = start_daemon(config=text)
    status = daemon.status()
    assert (status["workers"], status["policy"], status["keys"]) == (3, "deadline", 1)
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o604


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("wokers = 2", [":3:", "unknown", "'wokers'"]),
        ("workers = two", [":3: workers", "0 to 1024", "'two'"]),
        ("batch = 17", [":3: batch", "1 to 16"]),
        ("max-wait = 10", [":3: max-wait", "time"]),
        ("max-unsent = 1X", [":3: max-unsent", "size"]),
        ("kernel = sse", [":3: kernel", "auto|gmp|scalar|neon|avx2|avx512|ifma", "'sse'"]),
        ("socket-mode = 0888", [":3: socket-mode", "octal"]),
        ("socket-group = no-such-group", [":3: socket-group", "'no-such-group'"]),
        ("allow-small-keys = maybe", [":3: allow-small-keys", "yes or no"]),
        ("socket =", [":3: socket", "value"]),
        ('socket = "/a', [":3:", "socket", "quote"]),
        ("socket = /" + "x" * 107, ["path", "107 bytes"]),
        ("workers 2", [":3:", "'name = value'"]),
        ("grace = 1s\ngrace = 2s", [":4: grace", "already", "line 3"]),
        ("users = no-such-user", [":3:", "user 'no-such-user'"]),
        (
            "#[family a]\nkeys = a.key\nusers = 1",
            [":5: users", "commented out", "line 3"],
        ),
        ("[family a]\nkeys = a.key\n#[family b]\nkeys = a.key", ":6: keys seems to belong"),
        ("groups = ,", [":3: groups", "value"]),
        ("workers 2\nwokers = 2", [":3:", "'name = value'"]),
        ("wokers = 2\nworkers 2", [":3:", "unknown", "'wokers'"]),
        ("[daemon]\n\nworkers = 2", [":3:", "unknown", "[daemon]"]),
        (f"[family {'x' * 60}]\nkeys = a.key", [":3:", "name", "40 bytes"]),
        ("[family a] operations = sign\nkeys = a.key", [":3:", "section", "lines"]),
        ("[family a]\nusers = 1\n[family a]\nusers = 2", [":5:", "already", "[family a]"]),
        ("[family a]\noperations = decrypt\noperations = sign", [":5: operations", "already"]),
        ("[family a]\nusers = 1\ngroups = 1\nusers = 2", [":6: users", "already"]),
        ("[family a]\ngroups = 1\nusers = 1\ngroups = 2", [":6: groups", "already"]),
        ("[family a]\nworkers = 2", [":4: workers", "above", "[family]"]),
        ("[family a]\nusers = root, no-such-user", [":4:", "user 'no-such-user'"]),
        ("[family a]\nusers = ,", [":4: users", "value"]),
        ("[family a]\noperations = sing", [":4: operations", "sign", "decrypt", "premaster"]),
        ("[family a]\noperations = sign", ["[family a]", "keys line"]),
        ("[family a]\nkeys = b.key", ["b.key: No such file"]),
        ("workers\u00a0= 2", [":3:", "unknown", r"'workers\xc2\xa0'"]),
        ("\x1b[2Jx = 1", [":3:", "unknown", r"'\x1b[2Jx'"]),
    ],
)
def test_a_mistake_is_named_with_its_line(check, text, expected_values):
    assert_failed(check(f"keys = a.key\r\n\n{text}\n"), *expected_values)


def test_a_long_list_is_read_whole_wherever_it_is_cut(check):
    for gap in range(1, 8):
        users = ", ".join(["root"] * 60)
        result = check(f"[family a]\nkeys = a.key\nusers ={' ' * gap}{users} no-such-user")
        assert_failed(result, ":3:", "user 'no-such-user'")


def test_utf16_and_missing_files_are_named(check, folder):
    assert "save it as UTF-8" in check(PLAIN.encode("utf-16")).stderr
    missing = run(BATCHRSAD, "-t", "-c", folder / "none.conf", check=False)
    assert missing.returncode == 1
    assert "none.conf: No such file" in missing.stderr


def test_checking_starts_nothing_and_fails_on_any_bad_key(check, folder):
    good = check("keys = .\nsocket = s\n")
    assert (good.returncode, "good: 1 key" in good.text) == (0, True)
    assert not (folder / "s").exists()
    (folder / "b.key").write_text("not a key")
    bad = check("keys = .\n")
    assert (bad.returncode, "b.key" in bad.stderr) == (1, True)


def test_flags_override_the_file(start_daemon, family, ordinary_key):
    config = f"workers = 3\nkeys = {family.private}\n"
    status = start_daemon("--workers", 1, keys=[ordinary_key.key], config=config).status()
    assert (status["workers"], status["keys"]) == (1, 1)


@pytest.mark.parametrize("flags", [["--batch", "0"], ["--no-such-flag"], ["stray"], ["--policy"]])
def test_bad_usage(check, flags):
    result = check("keys = a.key", *flags)
    assert result.returncode == 2
    assert "--help" in result.stderr


def test_the_example_shows_every_setting_and_each_line_works(check, folder):
    example = (ROOT / "conf/batchrsad.conf").read_text()
    assert check(example, "--keys", folder / "a.key").returncode == 0

    flags = set(re.findall(r"^  --([a-z0-9-]+)", run(BATCHRSAD, "--help").text, re.MULTILINE))
    shown = set(re.findall(r"^#([a-z0-9-]+) = ", example, re.MULTILINE))
    assert shown == flags | {"clients"}
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in shown if f"| `{name}` |" not in manual] == []

    enabled = re.sub(r"^#(?=[a-z\[])", "", example, flags=re.MULTILINE)
    enabled = re.sub(r"= /etc/batchrsa/keys.*", "= a.key", enabled)
    enabled = re.sub(
        r"= (batchrsa|batchrsa-exporter|haproxy|www-data|adm)$", "= 0", enabled, flags=re.MULTILINE
    )
    assert check(enabled).returncode == 0


def test_a_section_added_to_the_example_leaves_the_key_folder_in_service(check, folder, family):
    example = (ROOT / "conf/batchrsad.conf").read_text()
    example = example.replace("/etc/batchrsa/keys", str(family.private))
    assert "9 keys in 2 families" in check(example + "[family a]\nkeys = a.key\n").text


def test_workers_follow_the_affinity(start_daemon, ordinary_key):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    assert start_daemon(keys=[ordinary_key.key], prefix=one_core).status()["workers"] == 1


@pytest.mark.parametrize("tree", ["inversion-free", "delayed-division"])
@pytest.mark.parametrize("policy", ["adaptive", "fixed", "deadline"])
def test_expert_flags(start_daemon, family, tree, policy):
    daemon = start_daemon(
        *("--kernel", "gmp", "--tree", tree, "--policy", policy),
        *("--batch", 4, "--timeout", "1ms", "--max-wait", "5ms"),
        keys=[family.private],
    )
    assert_signs(daemon, Key(family[2].key))
    status = daemon.status()
    assert (status["tree"], status["policy"]) == (tree, policy)
    assert status["families"][0]["kernel"] == "gmp"


def test_which_bad_keys_stop_a_start(start_daemon, folder, ordinary_key):
    keys = folder / "keys"
    keys.mkdir()
    assert start_daemon(keys=[keys]).status()["keys"] == 0

    (keys / "bad.key").write_text("not a key")
    for paths in ([keys], [keys / "bad.key", ordinary_key.key], [folder / "none"]):
        flags = [word for path in paths for word in ("--keys", path)]
        result = run(BATCHRSAD, "--socket", folder / "s", *flags, check=False)
        assert result.returncode == 1
        assert str(paths[0]) in result.stderr

    shutil.copy(ordinary_key.key, keys)
    status = start_daemon(keys=[keys]).status()
    assert (status["keys"], status["key_problems"]) == (1, 1)
