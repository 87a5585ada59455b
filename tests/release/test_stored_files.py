"""The files that each release wrote open in the current daemon and provider."""

import os
import re

import pytest
from cryptography import x509
from harness import BATCHRSA, BATCHRSAD, PROVIDER, run
from installation import (
    FIRST_RELEASE,
    IMPORTED_KEYS,
    LAST_RELEASE,
    check_reference,
    sign_digest,
    start_installation,
)
from rsa_tools import integers
from wire import Client, Key


@pytest.fixture(scope="module", params=[FIRST_RELEASE, LAST_RELEASE], ids=lambda path: path.name)
def old(request):
    with start_installation(request.param) as installation:
        yield installation


@pytest.fixture
def provider_env(old):
    config = old.release / "conf/openssl.cnf"
    return old.env | {"OPENSSL_CONF": config, "OPENSSL_MODULES": PROVIDER.parent}


def test_every_line_of_example_config_loads(old):
    text = (old.release / "conf/batchrsad.conf").read_text()
    text = re.sub(r"^#(?=[a-z\[])", "", text, flags=re.MULTILINE)
    text = re.sub(r"= /etc/batchrsa/keys.*", f"= {old.family.private}", text)
    text = re.sub(r"^passphrase-file = .*", "", text, flags=re.MULTILINE)
    accounts = "batchrsa|batchrsa-exporter|www-data|adm|haproxy"
    text = re.sub(rf"= ({accounts})$", "= 0", text, flags=re.MULTILINE)
    config = old.directory / "uncommented.conf"
    config.write_text(text)
    assert "8 keys in 1 family" in run(BATCHRSAD, "-t", "-c", config).text


def test_imported_keys_are_listed_under_their_names(old):
    for name in IMPORTED_KEYS[old.release]:
        listing = run(BATCHRSA, "keys", "--refs-dir", old.references, name, env=old.env).text
        assert str(old.references / f"{name}.ref") in listing


def test_imported_references_sign_in_provider(old, provider_env):
    for name in IMPORTED_KEYS[old.release]:
        check_reference(old.directory / f"{name}.key", old.references / f"{name}.ref", provider_env)


def test_family_reference_and_site_file_sign_in_provider(old, provider_env):
    member = old.family[2]
    site_file = old.directory / "site.pem"
    site_file.write_bytes(member.ref.read_bytes() + member.crt.read_bytes())
    for reference in (member.ref, site_file):
        assert sign_digest(reference, provider_env) == sign_digest(member.key)


def test_split_file_serves_client_aided_request(old):
    key = Key(old.aided[0].key)
    extensions = x509.load_pem_x509_certificate(old.aided[0].crt.read_bytes()).extensions
    (vector,) = (
        e.value.value for e in extensions if isinstance(e.value, x509.UnrecognizedExtension)
    )
    secret = b"\x03\x03" + os.urandom(46)
    ciphertext = key.encrypt_pkcs1(secret)
    number = int.from_bytes(ciphertext, "big")
    powers = [pow(number, share, key.modulus) for share in integers(vector)]
    joined = b"".join(power.to_bytes(key.size, "big") for power in powers)
    with Client(old.daemon.socket) as client:
        assert client.call(key.premaster(ciphertext, aided_powers=joined)).output == secret
