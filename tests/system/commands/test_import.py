"""batchrsa import, into a daemon that under root runs as another user."""

import os
import shutil
import signal

import pytest
from guide import Host
from harness import BATCHRSA, Family, run
from messages import assert_failed, assert_reported

pytestmark = pytest.mark.sanitize


@pytest.fixture
def host(folder):
    with Host(folder, "keys.md") as running:
        yield running


def references(host):
    return sorted(path.name for path in host.etc.glob("batchrsa/refs/*"))


def test_keys_of_every_origin_get_their_names(host, keystore, ordinary_key, family):
    family.copy(host.folder / "fleet")
    for name in ("rsa.example", "P-256", "P-384", "ED25519", "P-521"):
        (host.folder / "live" / name).mkdir(parents=True)
    (host.folder / "live/rsa.example/privkey.pem").symlink_to(ordinary_key.key)
    for curve in ("P-256", "P-384", "ED25519", "P-521"):
        shutil.copy(keystore.elliptic(curve).key, host.folder / "live" / curve / "privkey.pem")
    (host.folder / "passphrase").write_text("secret\n")
    locked = keystore.ordinary(name="site0").key
    host.shell(f"openssl pkey -in {locked} -aes128 -passout pass:secret -out 'my shop.key'")

    command = "batchrsa import --decrypt --passphrase-file passphrase live/*/*.pem fleet my*.key"
    assert "skipped live/P-521/privkey.pem" in host.shell(command).stderr
    members = [f"fleet-e{member.exponent}.ref" for member in family]
    curves = ["ED25519.ref", "P-256.ref", "P-384.ref"]
    assert references(host) == [*curves, *members, "my shop.ref", "rsa.example.ref"]
    host.shell("batchrsa check etc/batchrsa/refs/*")
    copies = {path: path.read_bytes() for path in host.keys.iterdir()}
    for copy in copies:
        assert (copy.stat().st_uid, copy.stat().st_mode) == (host.keys.stat().st_uid, 0o100600)

    host.shell(command)
    assert {path: path.read_bytes() for path in host.keys.iterdir()} == copies
    assert host.daemon.status()["keys"] == len(copies) == 13


def stored(host):
    return {path.name: path.read_bytes() for path in host.keys.iterdir()}


def give_the_daemon(host, passphrase):
    path = host.folder / "daemons-passphrase"
    path.write_text(passphrase)
    path.chmod(0o644)
    host.daemon.config_path.write_text(f"passphrase-file = {path}\n")
    host.daemon.restart()


@pytest.mark.parametrize(
    "encrypt",
    [
        "pkcs8 -topk8 -scrypt -in",
        "pkcs8 -topk8 -outform DER -in",
        "rsa -traditional -aes256 -in",
        "pkcs12 -export -nocerts -inkey",
    ],
)
def test_an_encrypted_key_stays_as_it_is_or_is_refused(host, ordinary_key, encrypt):
    host.shell(f"openssl {encrypt} {ordinary_key.key} -passout pass:secret -out site.key")
    host.shell("echo secret > passphrase")
    command = "batchrsa import --passphrase-file passphrase site.key"
    for _ in ("no passphrase", "another passphrase"):
        refused = host.shell(command, check=False)
        assert (refused.returncode, references(host), stored(host)) == (1, [], {})
        assert "--decrypt" in refused.stderr
        give_the_daemon(host, "another")

    give_the_daemon(host, "secret")
    for _ in ("new", "again"):
        host.shell(command)
        assert list(stored(host).values()) == [(host.folder / "site.key").read_bytes()]
    host.daemon.restart()
    host.shell("batchrsa check etc/batchrsa/refs/site.ref")


def test_a_working_copy_is_traded_only_for_one_that_the_daemon_opens(host, ordinary_key):
    host.shell(f"openssl pkey -in {ordinary_key.key} -aes128 -passout pass:secret -out site.key")
    host.shell("echo secret > passphrase")
    command = "batchrsa import --passphrase-file passphrase site.key"
    host.shell(f"{command} --decrypt")
    before = stored(host)
    (name,) = before
    assert before[name] == ordinary_key.key.read_bytes()
    assert host.shell(command, check=False).returncode == 1
    assert host.shell(f"{command} --name alias", check=False).returncode == 1
    assert_reported(host.shell(f"{command} --offline").stderr, name, "--offline")
    assert stored(host) == before
    for number in range(40):  # more than a reload's report has room for
        (host.keys / f"a{number}.key").touch()
    assert host.shell(command, check=False).returncode == 1
    host.shell(f"rm {host.keys}/a*.key")
    host.daemon.stop()
    assert host.shell(command, check=False).returncode == 1
    assert stored(host) == before

    give_the_daemon(host, "secret")
    host.shell(command)
    assert stored(host) == {name: (host.folder / "site.key").read_bytes()}


def test_passphrase_file_encrypts_an_unencrypted_key(host, ordinary_key):
    host.shell("echo secret > passphrase; echo > empty")
    command = f"batchrsa import --passphrase-file passphrase {ordinary_key.key}"
    for rejected in (command, f"{command} --passphrase-file empty"):
        result = host.shell(rejected, check=False)
        assert (result.returncode, references(host), stored(host)) == (1, [], {})

    give_the_daemon(host, "secret")
    host.shell(f"{command} --decrypt")
    assert list(stored(host).values()) == [ordinary_key.key.read_bytes()]
    host.shell(command)
    encrypted = stored(host)
    ((filename, contents),) = encrypted.items()
    assert contents.startswith(b"-----BEGIN ENCRYPTED PRIVATE KEY-----")
    decrypted = run("openssl", "pkey", "-passin", "pass:secret", "-in", host.keys / filename)
    assert decrypted.stdout == ordinary_key.key.read_bytes()

    for repeated in (command, f"batchrsa import {ordinary_key.key}"):
        host.shell(repeated)
        assert stored(host) == encrypted
    host.daemon.restart()
    host.shell("batchrsa check etc/batchrsa/refs/key.ref")
    host.shell(f"batchrsa import --decrypt {ordinary_key.key}")
    assert stored(host) == {filename: ordinary_key.key.read_bytes()}


def test_an_interrupted_trial_is_cleared_by_the_next_run(host, ordinary_key):
    command = f"batchrsa import {ordinary_key.key}"
    host.shell(command)
    before = stored(host)
    trial = (host.keys / next(iter(before))).with_suffix(".new")
    host.shell(f"openssl pkey -in {ordinary_key.key} -aes128 -passout pass:secret -out {trial}")
    shutil.copy(ordinary_key.key, host.keys / ".batchrsa-1-1")  # a temporary file
    assert host.shell(command).stderr == ""
    assert stored(host) == before


def test_a_files_name_cannot_forge_a_line(host, ordinary_key):
    shutil.copy(ordinary_key.key, host.folder / "a\nb.key")
    (line,) = host.shell("batchrsa import a*.key").text.splitlines()
    assert line.startswith("a\\x0ab.key -> ")


def test_an_encrypted_copy_holds_one_key_and_nothing_else(host, family):
    for index in range(2):
        encrypt = f"openssl pkey -in {family[index].key} -aes128 -passout pass:secret"
        host.shell(f"{encrypt} -text >> both.pem")
    host.shell("echo secret > passphrase")
    host.shell("batchrsa import --offline --passphrase-file passphrase both.pem")
    for copy in stored(host).values():
        assert copy.split(b"-----")[1::2] == [
            b"BEGIN ENCRYPTED PRIVATE KEY",
            b"END ENCRYPTED PRIVATE KEY",
        ]
        assert b"prime" not in copy
    give_the_daemon(host, "secret")
    host.daemon.cli("check", family[0].crt, family[1].crt)


def test_a_bundle_with_an_empty_password_needs_no_passphrase(host, ordinary_key):
    files = f"-inkey {ordinary_key.key} -in {ordinary_key.crt}"
    host.shell(f"openssl pkcs12 -export {files} -passout pass: -out shop.pfx")
    host.shell("batchrsa import shop.pfx; batchrsa check etc/batchrsa/refs/shop.ref")
    assert list(stored(host).values()) == [ordinary_key.key.read_bytes()]


def test_a_pss_key_keeps_its_type_and_restrictions(host):
    limits = "-pkeyopt rsa_pss_keygen_md:sha384 -pkeyopt rsa_pss_keygen_saltlen:40"
    host.shell(f"openssl genpkey -algorithm RSA-PSS {limits} -out pss.key")
    host.shell("batchrsa import pss.key")
    assert list(stored(host).values()) == [(host.folder / "pss.key").read_bytes()]
    reference = (host.etc / "batchrsa/refs/pss.ref").read_text()
    public = host.shell("openssl pkey -in pss.key -pubout -out pss.pub; batchrsa keyref pss.pub")
    assert reference == public.text


@pytest.mark.parametrize("part", ["", "/archive", "/live"])
def test_certbots_folder_gives_each_site_its_live_key(host, keystore, family, part):
    root = host.folder / "letsencrypt"
    other = host.folder / "other.pem"
    host.shell(f"openssl genpkey -algorithm ed448 -out {other}")
    small = keystore.ordinary(bits=1024).key
    sites = {
        "renewed.example": ([small, family[0].key, family[1].key], 3),
        "rolled-back.example": ([family[2].key, family[3].key], 1),
        "now-ed448.example": ([family[4].key, other], 2),
        "deleted.example": ([family[5].key], None),
    }
    for site, (versions, live) in sites.items():
        (root / "archive" / site).mkdir(parents=True)
        for number, key in enumerate(versions, 1):
            shutil.copy(key, root / f"archive/{site}/privkey{number}.pem")
        if live:
            (root / "live" / site).mkdir(parents=True)
            link = root / f"live/{site}/privkey.pem"
            link.symlink_to(f"../../archive/{site}/privkey{live}.pem")
    (root / "keys").mkdir()
    shutil.copy(family[0].key, root / "keys/0000_key-certbot.pem")

    assert host.shell(f"batchrsa import letsencrypt{part}").text.count(" -> ") == 2
    assert references(host) == ["renewed.example.ref", "rolled-back.example.ref"]
    for name, member in zip(references(host), (family[1], family[2]), strict=True):
        reference = host.etc / "batchrsa/refs" / name
        assert reference.read_bytes() == host.daemon.cli("keyref", member.crt).stdout
    assert len(stored(host)) == 2
    host.shell("batchrsa import --name old letsencrypt/archive/renewed.example/privkey2.pem")


def test_a_reference_changes_only_when_asked(host, family):
    reference = host.etc / "batchrsa/refs/site.ref"
    host.shell(f"batchrsa import --name site {family[0].key}")
    before = reference.read_bytes()
    refused = host.shell(f"batchrsa import --name site {family[1].key}", check=False)
    assert refused.returncode == 1
    assert "--replace" in refused.stderr
    assert (reference.read_bytes(), len(list(host.keys.iterdir()))) == (before, 1)
    host.shell(f"batchrsa import --name site --replace {family[1].key}")
    assert reference.read_bytes() == host.daemon.cli("keyref", family[1].crt).stdout
    host.daemon.cli("check", family[0].crt, family[1].crt)


def test_one_bad_file_holds_up_no_other(host, family):
    for index, name in enumerate(("a", "b")):
        (host.folder / name).mkdir()
        shutil.copy(family[index].key, host.folder / name / "server.key")
    (host.folder / "cut.key").write_bytes(family[2].key.read_bytes()[:500])
    (host.keys / "somebody-elses.key").write_text("")
    result = host.shell("batchrsa import cut.key a b", check=False)
    assert result.returncode == 1
    assert "cut.key: damaged PEM" in result.stderr
    assert_reported(result.stderr, "b/server.key:", "a/server.key", "--name")
    assert references(host) == ["server.ref"]
    assert "somebody-elses.key" in host.shell("batchrsa import a").stderr


def test_no_reference_is_written_for_a_key_that_does_not_answer(host, ordinary_key):
    (host.folder / "elsewhere").mkdir()
    command = f"batchrsa import {ordinary_key.key}"
    result = host.shell(f"{command} --keys-dir elsewhere", check=False)
    assert (result.returncode, references(host)) == (1, [])
    assert_reported(result.stderr, "elsewhere", "not load")
    assert not list((host.folder / "elsewhere").iterdir())
    host.daemon.stop()
    result = host.shell(command, check=False)
    assert (result.returncode, references(host)) == (1, [])
    assert "no daemon" in result.stderr

    host.shell(f"{command} --offline")
    host.daemon.start()
    host.shell("batchrsa check etc/batchrsa/refs/key.ref")


def test_a_key_in_its_grace_period_does_not_pass_for_loaded(host, keystore):
    large = keystore.family(count=64)  # its list takes several pages
    last = large[-1]
    host.shell(f"cp {large.private}/* {host.keys}; chmod 644 {host.keys}/*; batchrsa reload")
    assert host.daemon.cli("check", last.ref).stderr == ""
    host.shell(f"rm {host.keys}/{last.key.name}; batchrsa reload; mkdir elsewhere")
    assert "key retiring" in host.daemon.cli("check", last.ref).stderr
    assert host.daemon.cli("check", large[0].ref).stderr == ""
    result = host.shell(f"batchrsa import --keys-dir elsewhere {last.key}", check=False)
    assert (result.returncode, references(host)) == (1, [])


def test_a_key_that_the_daemon_refuses_spoils_no_later_reload(host, keystore):
    small = keystore.ordinary(bits=1024).key
    result = host.shell(f"batchrsa import --allow-small-keys {small}", check=False)
    assert result.returncode == 1
    assert_reported(result.stderr, "1024 bits")
    host.daemon.cli("reload")


def test_a_client_aided_key_takes_its_split_along(host):
    host.shell("batchrsa keygen --out aided --name localhost --client-aided")
    host.shell("echo secret > passphrase")
    result = host.shell("batchrsa import --passphrase-file passphrase aided/private", check=False)
    assert (result.returncode, stored(host)) == (1, {})
    assert ".split" in result.stderr
    assert "skipped" not in host.shell("batchrsa import aided/private").stderr
    (key,) = host.keys.glob("*.key")
    original = Family(host.folder / "aided")[0].key.with_suffix(".split")
    assert key.with_suffix(".split").read_bytes() == original.read_bytes()
    assert key.with_suffix(".split").stat().st_mode == 0o100600


def test_a_link_in_the_daemons_folder_is_replaced_not_followed(host, ordinary_key):
    command = f"batchrsa import {ordinary_key.key}"
    host.shell(command)
    (copy,) = host.keys.iterdir()
    precious = host.folder / "precious"
    precious.write_text("as it was")
    copy.unlink()
    copy.symlink_to(precious)
    host.shell(command)
    assert (precious.read_text(), precious.stat().st_uid) == ("as it was", os.geteuid())
    assert not copy.is_symlink()


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_a_killed_import_leaves_no_hidden_copy(folder, ordinary_key, call):
    keys = folder / "keys"
    keys.mkdir()
    command = (BATCHRSA, "import", "--offline", "--keys-dir", keys, "--refs-dir", folder)
    run(*command, ordinary_key.key)
    before = {path: path.read_bytes() for path in keys.iterdir()}
    killer = ("strace", "-o", folder / "trace", f"--inject={call}:signal=KILL:when=1")
    assert run(*killer, *command, ordinary_key.key, check=False).returncode == -signal.SIGKILL
    assert {path: path.read_bytes() for path in keys.iterdir()} == before


@pytest.mark.root
def test_a_root_owned_folder_is_read_through_its_group_unless_clients_are_in_it(host, ordinary_key):
    run("chown", "root", host.keys)
    host.keys.chmod(0o750)
    command = f"umask 077; batchrsa import {ordinary_key.key}"
    assert_failed(host.shell(command, check=False), host.keys, "group", "socket")
    assert not list(host.keys.iterdir())

    run("chgrp", "root", host.daemon.socket)
    host.shell(command)
    (copy,) = host.keys.iterdir()
    assert (copy.stat().st_uid, copy.stat().st_mode) == (0, 0o100640)


@pytest.mark.parametrize("name", ["''", ".hidden", "../up"])
def test_a_name_is_a_plain_file_name(host, ordinary_key, name):
    result = host.shell(f"batchrsa import --name {name} {ordinary_key.key}", check=False)
    assert result.returncode == 2
