"""keygen, csr, keyref and nginx-conf, judged by OpenSSL."""

import hashlib
import ipaddress
import re
import resource
import shutil
import signal

import pytest
from cryptography import x509
from harness import BATCHRSA, Family, run
from messages import assert_failed, assert_reported


def keygen(out, *options, **how):
    return run(BATCHRSA, "keygen", "--out", out, "--name", "example.com", *options, **how)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def public_numbers(key):
    text = run("openssl", "rsa", "-in", key, "-noout", "-text", "-modulus").text
    exponent = re.search(r"publicExponent: (\d+)", text)[1]
    return int(re.search(r"Modulus=(\w+)", text)[1], 16), int(exponent)


def requested_names(member):
    request = x509.load_pem_x509_csr(member.csr.read_bytes())
    assert request.is_signature_valid
    assert request.public_key().public_numbers().e == member.exponent
    names = request.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return [name.value for name in names.value]


def test_a_default_family(folder):
    made = keygen(folder / "a/b")
    assert made.stderr == ""
    family = Family(folder / "a/b")
    exponents = [65537, 65539, 65543, 65551, 65557, 65563, 65579, 65581]
    modulus, _ = public_numbers(family[0].key)
    assert modulus.bit_length() == 2048
    assert [public_numbers(member.key) for member in family] == [(modulus, e) for e in exponents]
    assert "RSA key ok" in run("openssl", "rsa", "-check", "-noout", "-in", family[7].key).text
    assert family.private.stat().st_mode & 0o777 == 0o700
    for member in family:
        assert member.key.read_text().startswith("-----BEGIN PRIVATE KEY-----")
        assert member.key.stat().st_mode & 0o777 == 0o600
        assert requested_names(member) == ["example.com"]
    assert len(files(family.public)) == 16
    assert not any(b"PRIVATE" in content for content in files(family.public).values())


def test_small_exponents_three_primes_and_certificates(folder):
    options = ("--min-exponent", 3, "--count", 3, "--primes", 3, "--bits", 2050, "--self-signed")
    assert "below 65537" in keygen(folder, *options, "--name", "::1").stderr
    family = Family(folder)
    assert [member.exponent for member in family] == [3, 5, 7]
    checked = run("openssl", "rsa", "-check", "-noout", "-text", "-in", family[0].key).text
    assert "(2050 bit, 3 primes)" in checked
    assert "RSA key ok" in checked
    bundle = folder / "bundle.pem"
    bundle.write_bytes(b"".join(member.crt.read_bytes() for member in family))
    run(
        *("openssl", "verify", "-CAfile", bundle, "-purpose", "sslserver"),
        *("-verify_hostname", "example.com", "-verify_ip", "::1"),
        *(member.crt for member in family),
    )


@pytest.mark.parametrize("kept", ["private/e65539.key", "public/e65539.crt"])
def test_nothing_is_overwritten(folder, kept):
    (folder / kept).parent.mkdir()
    (folder / kept).write_text("precious")
    result = keygen(folder, "--count", 2, check=False)
    assert result.returncode == 1
    assert f"{kept} exists" in result.stderr
    assert files(folder) == {folder / kept: b"precious"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--bits", 1024), "--allow-small-keys"),
        (("--bits", "2k"), "--bits takes a number"),
        (("--primes", 4), "at most 3 primes"),
        (("--count", 0), "--count takes a number"),
        (("--min-exponent", 1), "--min-exponent takes a number"),
        (("--name", "a.example,DNS:b.example"), "not a host name"),
        (("--name", "bücher.example"), "xn--"),
        (("--name", "a\nb"), "a\\x0ab"),
        (("--from", "key.pem", "--bits", 4096), "the key decides"),
        (("--socket", "/" + "x" * 108), "socket"),
    ],
)
def test_bad_usage_writes_nothing(folder, options, message):
    result = keygen(folder / "out", *options, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert not (folder / "out").exists()


def test_a_family_grows_around_a_key(folder, ordinary_key):
    keygen(folder, "--from", ordinary_key.key, "--count", 3)
    before = files(folder)
    keygen(folder, "--from", Family(folder)[1].key, "--count", 5)
    family = Family(folder)
    assert len(family.members) == 5
    assert before.items() <= files(folder).items()
    modulus, _ = public_numbers(ordinary_key.key)
    assert family[0].key.read_bytes() == ordinary_key.key.read_bytes()
    assert [public_numbers(member.key) for member in family] == [
        (modulus, member.exponent) for member in family
    ]
    assert "RSA key ok" in run("openssl", "rsa", "-check", "-noout", "-in", family[4].key).text


def test_the_family_of_an_encrypted_key_is_encrypted(folder, ordinary_key, start_daemon):
    locked, passphrase = folder / "locked.key", folder / "passphrase"
    passphrase.write_text("secret\r\n")
    run(
        "openssl",
        "pkey",
        "-in",
        ordinary_key.key,
        "-aes128",
        "-passout",
        "pass:secret",
        "-out",
        locked,
    )
    options = ("--from", locked, "--passphrase-file", passphrase)
    keygen(folder / "closed", *options, "--count", 2)
    keygen(folder / "closed", *options, "--count", 3)
    keygen(folder / "open", *options, "--count", 3, "--decrypt")
    closed = Family(folder / "closed")
    for member, plain in zip(closed, Family(folder / "open"), strict=True):
        assert member.key.read_text().startswith("-----BEGIN ENCRYPTED PRIVATE KEY")
        opened = run("openssl", "pkey", "-in", member.key, "-passin", "pass:secret")
        assert opened.stdout == plain.key.read_bytes()
    daemon = start_daemon("--passphrase-file", passphrase, keys=[closed.private])
    daemon.cli("check", *(member.ref for member in closed))


def test_a_passphrase_is_never_passed_over(folder, ordinary_key):
    passphrase = folder / "passphrase"
    options = ("--passphrase-file", passphrase, "--count", 1)
    passphrase.write_text("\nsecret\n")
    refused = keygen(folder / "family", "--from", ordinary_key.key, *options, check=False)
    assert_failed(refused, passphrase, "empty")
    assert keygen(folder / "family", "--client-aided", *options, check=False).returncode == 2
    assert not list(folder.rglob("*.key"))
    passphrase.write_text("secret\n")
    keygen(folder / "family", "--from", ordinary_key.key, *options)
    key = Family(folder / "family")[0].key
    assert "ENCRYPTED" in key.read_text()
    opened = run("openssl", "pkey", "-in", key, "-passin", "pass:secret")
    assert opened.stdout == ordinary_key.key.read_bytes()


def test_only_an_rsa_key_has_a_family(folder):
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", folder / "ed.key")
    refused = keygen(folder / "family", "--from", folder / "ed.key", check=False)
    assert_failed(refused, "RSA", "ED25519")


def test_the_family_of_a_pss_key_has_its_restrictions(folder):
    limits = ("-pkeyopt", "rsa_pss_keygen_md:sha384", "-pkeyopt", "rsa_pss_keygen_saltlen:40")
    run("openssl", "genpkey", "-algorithm", "RSA-PSS", *limits, "-out", folder / "pss.key")
    keygen(folder / "family", "--from", folder / "pss.key", "--count", 3, "--self-signed")
    for member in Family(folder / "family"):
        text = run("openssl", "pkey", "-in", member.key, "-noout", "-text", "-check").text
        assert f"publicExponent: {member.exponent} " in text
        assert "Hash Algorithm: SHA2-384" in text
        assert "Minimum Salt Length: 40" in text
        run("openssl", "verify", "-check_ss_sig", "-CAfile", member.crt, member.crt)


def test_from_leaves_another_family_alone(folder, family, ordinary_key):
    copy = family.copy(folder / "family")
    before = files(folder)
    assert keygen(copy.folder, "--from", ordinary_key.key, check=False).returncode == 1
    assert files(folder) == before


def test_a_full_disk_leaves_no_part_of_a_key(folder, ordinary_key):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = keygen(folder, "--from", ordinary_key.key, check=False, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert files(folder) == {}


@pytest.mark.parametrize(("call", "count"), [("write", 4), ("fsync", 7), ("linkat", 5)])
def test_a_killed_keygen_leaves_whole_files_and_can_be_completed(folder, ordinary_key, call, count):
    options = ("--name", "example.com", "--from", ordinary_key.key, "--count", 3)
    run(BATCHRSA, "keygen", "--out", folder / "whole", *options)
    killer = ("strace", "-o", folder / "trace", f"--inject={call}:signal=KILL:when={count}")
    killed = run(*killer, BATCHRSA, "keygen", "--out", folder / "cut", *options, check=False)
    assert killed.returncode == -signal.SIGKILL

    def contents(name):
        return {
            path.relative_to(folder / name): data for path, data in files(folder / name).items()
        }

    assert contents("cut")
    assert contents("cut").items() < contents("whole").items()
    keygen(folder / "cut", "--from", folder / "cut/private/e65537.key", "--count", 3)
    assert contents("cut") == contents("whole")


def test_csr_with_several_names_from_the_keys_or_the_daemon(folder, family, daemon):
    copy = family.copy(folder / "family")
    long_name = f"{'a' * 60}.example.com"
    names = ("--name", long_name, "--name", "*.example.com", "--name", "192.0.2.1")
    run(BATCHRSA, "csr", copy.folder, *names)
    for member in copy:
        assert requested_names(member) == [
            long_name,
            "*.example.com",
            ipaddress.ip_address("192.0.2.1"),
        ]
    shutil.rmtree(copy.private)
    daemon.cli("csr", copy.folder, *names, "--out", folder / "again")
    for member in copy:
        assert (folder / "again" / member.csr.name).read_bytes() == member.csr.read_bytes()


def test_csr_changes_nothing_if_a_key_is_bad(folder, family):
    copy = family.copy(folder / "family")
    copy[5].key.write_text("")
    before = files(folder)
    result = run(BATCHRSA, "csr", copy.folder, "--name", "new.example", check=False)
    assert result.returncode == 1
    assert f"{copy[5].key}: an empty file" in result.stderr
    assert files(folder) == before


def test_keyref_is_the_same_from_any_public_file(folder, family):
    member = family[1]
    der = run("openssl", "pkey", "-in", member.key, "-pubout", "-outform", "DER").stdout
    (folder / "public.der").write_bytes(der)
    for public in (member.crt, member.ref, folder / "public.der"):
        assert run(BATCHRSA, "keyref", public).stdout == member.ref.read_bytes()
    assert (
        run(BATCHRSA, "keyref", "--id", member.ref).text == f"{hashlib.sha256(der).hexdigest()}\n"
    )
    refused = run(BATCHRSA, "keyref", member.key, check=False)
    assert (refused.returncode, refused.stdout) == (1, b"")


def test_nginx_conf_lists_the_members_in_order(folder, small_family):
    copy = small_family.copy(folder / "family")
    lines = run(BATCHRSA, "nginx-conf", "family/", cwd=folder).text.splitlines()
    expected = [["batchrsa", "on;"]]
    for member in copy:
        expected.append(["ssl_certificate", f"{member.crt.resolve()};"])
        expected.append(["ssl_certificate_key", f"{member.ref.resolve()};"])
    assert [line.split() for line in lines] == expected


def test_nginx_conf_prints_nothing_unless_all_match(folder, family, small_family):
    copy = family.copy(folder / "family")
    copy[1].crt.unlink()
    shutil.copy(copy[3].crt, copy[2].crt)
    shutil.copy(small_family[0].crt, copy.public / "stray.crt")
    shutil.copy(small_family[0].ref, copy.public / "stray.ref")
    result = run(BATCHRSA, "nginx-conf", copy.folder, check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"{copy[1].crt} is missing" in result.stderr
    assert_reported(result.stderr, copy[2].crt, copy[2].ref.name)
    assert_reported(result.stderr, "stray.ref", "family")
