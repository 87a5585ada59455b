"""Key files that OpenSSL 3.0 does not decode, or decodes without validating them."""

import base64
import hashlib
import hmac
import os
import re
import shlex

import pytest
from cryptography.hazmat.primitives import hashes, padding, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC
from harness import BATCHRSA, BATCHRSAD, run
from messages import assert_reported

pytestmark = pytest.mark.sanitize

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
SEQUENCE, INTEGER, BIT_STRING, OCTET_STRING, OID = 0x30, 2, 3, 4, 6


def encode_der(tag, *parts):
    body = b"".join(parts)
    length = bytes([len(body)]) if len(body) < 128 else b"\x82" + len(body).to_bytes(2)
    return bytes([tag]) + length + body


def encode_oid(hex_body):
    return encode_der(OID, bytes.fromhex(hex_body))


def encode_pem(label, der):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(der).decode()}-----END {label}-----\n"


def encode_version_2(key, *optional_fields):
    return encode_der(
        SEQUENCE,
        encode_der(INTEGER, b"\1"),
        encode_der(SEQUENCE, encode_oid("2b6570")),
        encode_der(OCTET_STRING, encode_der(OCTET_STRING, key.private_bytes_raw())),
        *optional_fields,
    )


def encode_public_field(key):
    return encode_der(0x81, b"\0", key.public_key().public_bytes_raw())


def encrypt_pkcs8(der, passphrase):
    """PBES2 with AES-256-CBC. Libraries would encode the key as version 1 first."""
    salt, iv = bytes(8), bytes(16)
    secret = PBKDF2HMAC(hashes.SHA1(), 32, salt, 1).derive(passphrase)
    padder = padding.PKCS7(128).padder()
    encryptor = Cipher(algorithms.AES(secret), modes.CBC(iv)).encryptor()
    ciphertext = encryptor.update(padder.update(der) + padder.finalize())
    kdf_options = encode_der(SEQUENCE, encode_der(OCTET_STRING, salt), encode_der(INTEGER, b"\1"))
    kdf = encode_der(SEQUENCE, encode_oid("2a864886f70d01050c"), kdf_options)
    cipher = encode_der(SEQUENCE, encode_oid("60864801650304012a"), encode_der(OCTET_STRING, iv))
    scheme = encode_oid("2a864886f70d01050d") + encode_der(SEQUENCE, kdf, cipher)
    return encode_der(SEQUENCE, encode_der(SEQUENCE, scheme), encode_der(OCTET_STRING, ciphertext))


def encode_pkcs12(encrypted_key, passphrase):
    """A bundle of one key, with an HMAC-SHA-1 whose key derivation has one iteration."""

    def encode_data(content):
        wrapped = encode_der(0xA0, encode_der(OCTET_STRING, content))
        return encode_der(SEQUENCE, encode_oid("2a864886f70d010701"), wrapped)

    bag_type = encode_oid("2a864886f70d010c0a0102")
    bag = encode_der(SEQUENCE, bag_type, encode_der(0xA0, encrypted_key))
    safes = encode_der(SEQUENCE, encode_data(encode_der(SEQUENCE, bag)))
    passphrase_block = (64 * f"{passphrase}\0".encode("utf-16-be"))[:64]
    mac_key = hashlib.sha1(64 * b"\3" + bytes(64) + passphrase_block).digest()
    sha1 = encode_der(SEQUENCE, encode_oid("2b0e03021a"))
    mac = encode_der(SEQUENCE, sha1, encode_der(OCTET_STRING, hmac.digest(mac_key, safes, "sha1")))
    mac_data = encode_der(SEQUENCE, mac, encode_der(OCTET_STRING, bytes(8)))
    return encode_der(SEQUENCE, encode_der(INTEGER, b"\3"), encode_data(safes), mac_data)


def generate_ssh_key(path, *options, passphrase=""):
    run("ssh-keygen", "-q", "-N", passphrase, "-f", path, *options)
    public_path = path.with_name(path.name + ".pub")
    public_key = serialization.load_ssh_public_key(public_path.read_bytes())
    public_path.unlink()
    return public_key


def assert_serves(daemon, public_key, directory):
    """`check` has the daemon sign, and verifies the signature with the public key."""
    path = directory / "public.pem"
    form = (serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    path.write_bytes(public_key.public_bytes(*form))
    daemon.cli("check", "--sign", path)


def get_rejection(path):
    result = run(BATCHRSAD, "-t", "-c", os.devnull, "--keys", path, check=False)
    assert result.returncode == 1
    return result.text + result.stderr


@pytest.fixture
def key_directory(folder):
    (folder / "keys").mkdir()
    return folder / "keys"


def test_pkcs8_version_2_is_read(folder, key_directory, start_daemon):
    keys = [ed25519.Ed25519PrivateKey.generate() for _ in range(6)]
    explicit_tag = encode_der(0xA1, encode_der(BIT_STRING, encode_public_field(keys[2])[2:]))
    friendly_name = encode_oid("2a864886f70d010914") + encode_der(0x31, encode_der(0x1E, b"\0a"))
    attributes = encode_der(0xA0, encode_der(SEQUENCE, friendly_name))
    plain = [encode_version_2(key, encode_public_field(key)) for key in keys]
    contents = [
        encode_pem("PRIVATE KEY", plain[0]).encode(),
        plain[1],
        encode_version_2(keys[2], explicit_tag),
        encode_version_2(keys[3], attributes, encode_public_field(keys[3])),
        encode_pem("ENCRYPTED PRIVATE KEY", encrypt_pkcs8(plain[4], b"secret")).encode(),
        encode_pkcs12(encrypt_pkcs8(plain[5], b"secret"), "secret"),
    ]
    for index, content in enumerate(contents):
        (key_directory / f"{index}.key").write_bytes(content)
    (folder / "passphrase").write_text("secret\n")
    daemon = start_daemon("--passphrase-file", folder / "passphrase", keys=[key_directory])
    for key in keys:
        assert_serves(daemon, key.public_key(), folder)


@pytest.mark.parametrize("has_passphrase_file", [False, True])
def test_pkcs8_version_2_is_read_from_a_bundle_with_an_empty_passphrase(
    folder, key_directory, start_daemon, has_passphrase_file
):
    key = ed25519.Ed25519PrivateKey.generate()
    encrypted_key = encrypt_pkcs8(encode_version_2(key, encode_public_field(key)), b"")
    bundle = folder / "site.p12"
    bundle.write_bytes(encode_pkcs12(encrypted_key, ""))
    (folder / "passphrase").write_text("secret\n")
    options = ("--passphrase-file", folder / "passphrase") if has_passphrase_file else ()
    destinations = ("--keys-dir", key_directory, "--refs-dir", folder)
    run(BATCHRSA, "import", "--offline", *destinations, *options, bundle)
    (imported,) = key_directory.iterdir()
    assert (b"ENCRYPTED PRIVATE KEY" in imported.read_bytes()) == has_passphrase_file
    for path in (bundle, imported):
        daemon = start_daemon(*options, keys=[path], name=path.suffix[1:])
        assert_serves(daemon, key.public_key(), folder)


def test_pkcs8_version_2_with_another_public_key_is_rejected(folder):
    key, other_key = (ed25519.Ed25519PrivateKey.generate() for _ in range(2))
    (folder / "key").write_bytes(encode_version_2(key, encode_public_field(other_key)))
    assert_reported(get_rejection(folder / "key"), folder / "key", "public key", "match")


def test_openssh_keys_are_read_and_imported(folder, key_directory, start_daemon):
    types = [("rsa", 2048), ("ecdsa", 256), ("ecdsa", 384), ("ed25519", 256)]
    public_keys = [
        generate_ssh_key(key_directory / f"id_{name}{bits}", "-t", name, "-b", bits)
        for name, bits in types
    ]
    imported = folder / "imported"
    imported.mkdir()
    destinations = ("--keys-dir", imported, "--refs-dir", folder)
    run(BATCHRSA, "import", "--offline", *destinations, key_directory)
    for directory in (key_directory, imported):
        daemon = start_daemon(keys=[directory], name=directory.name)
        for public_key in public_keys:
            assert_serves(daemon, public_key, folder)


def test_encrypted_openssh_key_names_a_conversion_that_works(folder, start_daemon):
    path = folder / "id_ed25519"
    public_key = generate_ssh_key(path, "-t", "ed25519", "-a", 1, passphrase="secret")
    command = re.search("encrypted OpenSSH key.* (ssh-keygen .*) COPY", get_rejection(path))[1]
    run(*shlex.split(command), path, "-P", "secret")
    assert_serves(start_daemon(keys=[path]), public_key, folder)


@pytest.mark.parametrize("key_type", ["rsa", "ecdsa", "ed25519"])
def test_openssh_public_key_is_identified(folder, key_type):
    run("ssh-keygen", "-q", "-N", "", "-t", key_type, "-f", folder / "id")
    assert "OpenSSH public key" in get_rejection(folder / "id.pub")


@pytest.mark.parametrize(
    "encode", [base64.b64encode, lambda pem: pem.decode().encode("utf-16")], ids=["base64", "utf16"]
)
def test_encoded_pem_names_a_conversion_that_works(folder, ordinary_key, encode):
    pem = ordinary_key.key.read_bytes()
    (folder / "key").write_bytes(encode(pem))
    command = re.search("convert it with (.*)", get_rejection(folder / "key"))[1]
    assert run(*shlex.split(command), folder / "key").stdout == pem


def test_corrupt_openssh_key_is_rejected_or_unchanged(folder, key_directory, start_daemon):
    generate_ssh_key(folder / "id", "-t", "ed25519", "-C", "")
    body = base64.b64decode((folder / "id").read_text().split("-----")[2])
    for index in range(1, len(body)):
        flipped = body[:index] + bytes([body[index] ^ 4]) + body[index + 1 :]
        for name, content in ((f"cut-{index}", body[:index]), (f"flipped-{index}", flipped)):
            (key_directory / name).write_text(encode_pem("OPENSSH PRIVATE KEY", content))
    daemon = start_daemon(keys=[folder / "id", key_directory])
    assert daemon.status()["keys"] == 1
    assert "skipped" not in daemon.log()
    assert len(set(re.findall(r"cut-\d+: damaged key", daemon.log()))) == len(body) - 1


@pytest.mark.parametrize("scalar", [0, P256_ORDER, P256_ORDER + 1, 2**256 + 1])
def test_scalar_out_of_range_is_rejected(key_directory, scalar):
    generator = ec.derive_private_key(1, ec.SECP256R1()).public_key()
    form = (serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint)
    der = encode_der(
        SEQUENCE,
        encode_der(INTEGER, b"\1"),
        encode_der(OCTET_STRING, scalar.to_bytes(32 if scalar < 2**256 else 33)),
        encode_der(0xA0, encode_oid("2a8648ce3d030107")),
        encode_der(0xA1, encode_der(BIT_STRING, b"\0", generator.public_bytes(*form))),
    )
    (key_directory / "key").write_text(encode_pem("EC PRIVATE KEY", der))
    assert_reported(get_rejection(key_directory), key_directory / "key", "scalar", "range")


def test_reload_reports_unsupported_private_keys(key_directory, ordinary_key, start_daemon):
    (key_directory / "site.key").write_bytes(ordinary_key.key.read_bytes())
    (key_directory / "site.crt").write_bytes(ordinary_key.crt.read_bytes())
    secp256k1 = run("openssl", "ecparam", "-genkey", "-name", "secp256k1").stdout
    public_key = run("openssl", "pkey", "-pubout", "-outform", "DER", input=secp256k1).stdout
    (key_directory / "public.der").write_bytes(public_key)
    daemon = start_daemon(keys=[key_directory])
    assert daemon.cli("reload").stderr == ""

    (key_directory / "a.key").write_bytes(secp256k1 + ordinary_key.crt.read_bytes())
    (key_directory / "b.ppk").write_text("PuTTY-User-Key-File-3: ssh-rsa\n")
    (key_directory / "c.pem").write_bytes(secp256k1 + ordinary_key.key.read_bytes())
    run("openssl", "genpkey", "-algorithm", "ed448", "-out", key_directory / "d.key")
    assert re.search(r"4 unsupported.*keys/a\.key.*secp256k1", daemon.cli("reload").stderr)
    for name in ("a.key", "b.ppk", "c.pem", "d.key"):
        assert f"skipped {key_directory / name}" in daemon.log()
