"""CMS messages to several recipients, whose encrypted keys all decrypt under implicit rejection."""

import re

import pytest
from cryptography.hazmat.primitives.asymmetric import padding
from openssl_command import make_reference, run_with_provider, run_without_provider
from rsa_tools import load_private

PLAINTEXT = b"a message to three recipients"
CONTENT_KEY_SIZES = (16, 24, 32)
# rsaEncryption, its null parameter, and an OCTET STRING of 256 bytes.
ENCRYPTED_KEY = re.compile(rb"\x01\x01\x01\x05\x00\x04\x82\x01\x00(.{256})", re.DOTALL)


@pytest.fixture(scope="module")
def reference(module_folder, daemon, ordinary_key):
    return make_reference(module_folder / "key.ref", ordinary_key.crt, daemon.socket)


@pytest.fixture(scope="module")
def invalid_ciphertexts(daemon, ordinary_key):
    """Maps whether the implicit rejection has the size of a content key to such a ciphertext."""
    found = {}
    for number in range(2, 5000):
        ciphertext = number.to_bytes(256)
        command = ("decrypt", "--key", ordinary_key.crt, "--padding", "pkcs1")
        size = len(daemon.cli(*command, input=ciphertext).stdout)
        if size > 0:
            found[size in CONTENT_KEY_SIZES] = ciphertext
        if len(found) == 2:
            return found
    pytest.fail("no implicit rejection had the size of a content key")


def encrypt_to_three(key, cipher, own_index, other_ciphertext):
    """The recipient at own_index is `key`. The others have other_ciphertext."""
    command = ("cms", "-encrypt", cipher, "-binary", "-outform", "DER")
    message = run_without_provider(*command, *[key.crt] * 3, input=PLAINTEXT).stdout
    ciphertexts = ENCRYPTED_KEY.findall(message)
    assert len(ciphertexts) == 3
    for index, ciphertext in enumerate(ciphertexts):
        if index != own_index:
            message = message.replace(ciphertext, other_ciphertext)
    return message


def decrypt(message, reference, *options, command="cms", **run_options):
    arguments = (command, "-decrypt", "-inform", "DER", "-inkey", reference, *options)
    return run_with_provider(*arguments, input=message, **run_options)


@pytest.mark.parametrize("own_index", range(3))
@pytest.mark.parametrize("cipher", ["-aes128", "-des3", "-aes256", "-aes-256-gcm"])
def test_recipient_is_found_without_a_certificate(
    reference, ordinary_key, invalid_ciphertexts, cipher, own_index
):
    message = encrypt_to_three(ordinary_key, cipher, own_index, invalid_ciphertexts[False])
    assert decrypt(message, reference).stdout == PLAINTEXT
    if "gcm" not in cipher:
        assert decrypt(message, reference, command="smime").stdout == PLAINTEXT


def test_certificate_selects_the_recipient(reference, ordinary_key, family):
    command = ("cms", "-encrypt", "-aes128", "-outform", "DER", ordinary_key.crt, family[0].crt)
    message = run_without_provider(*command, input=PLAINTEXT).stdout
    assert decrypt(message, reference, "-recip", ordinary_key.crt).stdout == PLAINTEXT


def test_recipient_selection_is_no_padding_oracle(reference, ordinary_key, invalid_ciphertexts):
    """A later recipient replaces the key because of its size alone, whether it is valid or not."""
    public_key = load_private(ordinary_key.key).public_key()
    for has_key_size, invalid in invalid_ciphertexts.items():
        valid = public_key.encrypt(bytes(32 if has_key_size else 33), padding.PKCS1v15())
        for ciphertext in (valid, invalid):
            message = encrypt_to_three(ordinary_key, "-aes-256-gcm", 0, ciphertext)
            result = decrypt(message, reference, check=False)
            assert (result.returncode != 0) == has_key_size


def test_request_for_explicit_rejection_is_ignored(
    reference, ordinary_key, invalid_ciphertexts, daemon
):
    """As .NET makes it, for plaintexts of any size."""
    command = ("pkeyutl", "-decrypt", "-inkey", reference)
    command += ("-pkeyopt", "rsa_pkcs1_implicit_rejection:0")
    if run_without_provider("version").text.split()[1].startswith(("3.0.", "3.1.")):
        pytest.skip("the parameter needs OpenSSL 3.2")
    public_key = load_private(ordinary_key.key).public_key()
    valid = public_key.encrypt(PLAINTEXT, padding.PKCS1v15())
    assert run_with_provider(*command, input=valid).stdout == PLAINTEXT
    invalid = invalid_ciphertexts[False]
    expected = daemon.cli("decrypt", "--key", reference, "--padding", "pkcs1", input=invalid)
    assert run_with_provider(*command, input=invalid).stdout == expected.stdout
