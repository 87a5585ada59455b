"""sign, decrypt and check against a running daemon, judged by the openssl command."""

import os
import re

import pytest
from harness import BATCHRSA, run
from messages import assert_reported

pytestmark = pytest.mark.sanitize

MESSAGE = b"\0a message\r\n\xff"


def encrypt(member, *options):
    settings = [word for option in options for word in ("-pkeyopt", option)]
    command = ("openssl", "pkeyutl", "-encrypt", "-certin", "-inkey", member.crt, *settings)
    return run(*command, input=MESSAGE).stdout


def failure(result, status=1):
    assert (result.returncode, result.stdout) == (status, b"")
    return result.stderr


def test_every_command_has_help():
    commands = re.findall(r"^  ([a-z][\w-]+) ", run(BATCHRSA, "--help").text, re.MULTILINE)
    assert {"keygen", "keyref", "sign", "decrypt", "check", "import", "csr"} <= set(commands)
    for command in commands:
        assert f"batchrsa {command}" in run(BATCHRSA, command, "--help").text
        assert "--help" in failure(run(BATCHRSA, command, "--no-such-flag", check=False), 2)
    assert "unknown command" in failure(run(BATCHRSA, "frobnicate", check=False), 2)


@pytest.mark.parametrize(
    "digest",
    ["sha1", "sha224", "sha256", "sha384", "SHA512", "sha512-224", "sha512-256", "md5-sha1"]
    + [f"sha3-{bits}" for bits in (224, 256, 384, 512)],
)
def test_pkcs1_signatures_equal_openssls(daemon, small_family, digest):
    member = small_family[0]
    message = MESSAGE * 20000
    ours = daemon.cli(
        "sign", "--key", member.ref, "--padding", "pkcs1", "--hash", digest, input=message
    )
    theirs = run("openssl", "dgst", f"-{digest}", "-sign", member.key, input=message)
    assert ours.stdout == theirs.stdout


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("", "-sha256 -sigopt rsa_pss_saltlen:32"),
        ("--hash sha384", "-sha384 -sigopt rsa_pss_saltlen:48 -sigopt rsa_mgf1_md:sha384"),
        ("--salt-length max", "-sha256 -sigopt rsa_pss_saltlen:222"),
        ("--salt-length 0 --mgf1-hash sha1", "-sigopt rsa_pss_saltlen:0 -sigopt rsa_mgf1_md:sha1"),
    ],
)
def test_openssl_verifies_pss(folder, daemon, ordinary_key, ours, theirs):
    signed = daemon.cli("sign", "--key", ordinary_key.pub, "--padding", "pss", *ours.split())
    (folder / "signature").write_bytes(signed.stdout)
    run(
        *("openssl", "dgst", "-sigopt", "rsa_padding_mode:pss", *theirs.split()),
        *("-verify", ordinary_key.pub, "-signature", folder / "signature"),
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("pkcs1", "rsa_padding_mode:pkcs1"),
        ("oaep", "rsa_padding_mode:oaep rsa_oaep_md:sha256"),
        ("oaep --hash sha1", "rsa_padding_mode:oaep"),
        ("oaep --mgf1-hash sha1", "rsa_padding_mode:oaep rsa_oaep_md:sha256 rsa_mgf1_md:sha1"),
        ("oaep --hash sha1 --label 00fF", "rsa_padding_mode:oaep rsa_oaep_label:00ff"),
    ],
)
def test_decrypts_what_pkeyutl_encrypts(daemon, family, ours, theirs):
    ciphertext = encrypt(family[2], *theirs.split())
    result = daemon.cli(
        "decrypt", "--key", family[2].crt, "--padding", *ours.split(), input=ciphertext
    )
    assert result.stdout == MESSAGE


def test_bad_ciphertexts_are_explained(daemon, family):
    def decrypt(ciphertext):
        options = ("--key", family[0].crt, "--padding", "oaep")
        return failure(daemon.cli("decrypt", *options, input=ciphertext, check=False))

    ciphertext = encrypt(family[0], "rsa_padding_mode:oaep")
    assert "--hash" in decrypt(ciphertext)
    assert "exactly 256 bytes" in decrypt(ciphertext + b"\n")
    assert "exactly 256 bytes" in decrypt(b"")
    assert "modulus" in decrypt(b"\xff" * 256)


def test_pkcs1_decryption_with_a_small_exponent_needs_its_option(
    daemon, start_daemon, small_family
):
    member = small_family[0]
    command = ("decrypt", "--key", member.crt, "--padding", "pkcs1")
    refused = daemon.cli(*command, input=encrypt(member), check=False)
    assert "--allow-small-exponent-pkcs1" in failure(refused)
    lenient = start_daemon("--allow-small-exponent-pkcs1", keys=[member.key])
    assert lenient.cli(*command, input=encrypt(member)).stdout == MESSAGE


@pytest.mark.parametrize(
    "options",
    [
        "sign",
        "sign --padding oaep",
        "sign --padding pss --hash md5",
        "sign --padding pss --hash md5-sha1",
        "sign --padding pkcs1 --salt-length 20",
        "decrypt --padding pss",
        "decrypt --padding oaep --label xyz",
        "decrypt --padding pkcs1 --label 00",
    ],
)
def test_bad_usage(daemon, family, options):
    failure(daemon.cli(*options.split(), "--key", family[0].crt, check=False), 2)


def test_a_lost_signature_is_a_failure(daemon, family):
    command = (BATCHRSA, "sign", "--socket", daemon.socket, "--key", family[0].crt)
    result = run("sh", "-c", '"$@" --padding pss >/dev/full', "sh", *command, check=False)
    assert "cannot write" in failure(result)


def test_the_socket_comes_from_the_flag_the_environment_or_the_reference(folder, daemon, family):
    ref = folder / "key.ref"
    ref.write_bytes(daemon.cli("keyref", family[0].crt).stdout)
    assert run(BATCHRSA, "check", ref).text == f"{ref}: ok\n"
    elsewhere = {"BATCHRSA_SOCKET": folder / "none.sock"}
    result = run(BATCHRSA, "check", ref, env=elsewhere, check=False)
    assert_reported(failure(result), "no daemon", folder / "none.sock")
    assert daemon.cli("check", "--quiet", ref, env=elsewhere).text == ""


def test_check_goes_on_after_a_failure(folder, start_daemon, family):
    daemon = start_daemon(keys=[family[1].key])
    result = daemon.cli("check", family[0].ref, folder / "absent.ref", family[1].ref, check=False)
    assert result.returncode == 1
    assert result.text == f"{family[1].ref}: ok\n"
    key_id = run(BATCHRSA, "keyref", "--id", family[0].ref).text
    assert_reported(result.stderr, family[0].ref, key_id[:12], "not loaded", daemon.socket)
    assert "absent.ref" in result.stderr


def test_check_notices_a_daemon_that_hangs(start_daemon, family):
    daemon = start_daemon(keys=[family[0].key])
    daemon.suspend()
    result = daemon.cli("check", "--timeout", "50ms", family[0].ref, check=False)
    assert_reported(failure(result), "timed out", "50 ms", daemon.socket)


def test_check_can_wait_for_a_daemon_that_is_starting(start_daemon, family):
    daemon = start_daemon(keys=[family.private])
    daemon.stop()
    daemon.start(wait=False)
    daemon.cli("check", "--wait", "--timeout", "100s", family[0].ref)


@pytest.mark.root
def test_check_as_another_user(daemon, family):
    command = ("check", "--user", "nobody", family[0].ref)
    errors = failure(daemon.cli(*command, check=False))
    assert_reported(errors, "no permission", "nobody", daemon.socket)
    assert "no user" in failure(daemon.cli("check", "--user", "no one", family[0].ref, check=False))
    mode = daemon.socket.stat().st_mode
    os.chmod(daemon.socket, 0o666)
    try:
        assert "ok" in daemon.cli(*command).text
    finally:
        os.chmod(daemon.socket, mode)
