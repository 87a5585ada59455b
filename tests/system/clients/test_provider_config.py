"""conf/openssl.cnf adds the provider to the system's settings, and changes none of them."""

import re

import pytest
from openssl_command import CONFIG, make_reference, run_with_provider, run_without_provider

SYSTEM_CONFIG = "/etc/ssl/openssl.cnf"
CUSTOM_CONFIG = """
openssl_conf = openssl_init
config_diagnostics = 1
[openssl_init]
providers = site_providers
ssl_conf = site_ssl
alg_section = site_algorithms
[site_providers]
base = site_base
default = site_default
[site_base]
activate = 1
[site_default]
activate = 1
[site_ssl]
system_default = site_tls
[site_tls]
Ciphersuites = TLS_CHACHA20_POLY1305_SHA256
[site_algorithms]
"""


@pytest.fixture(scope="module")
def reference(module_folder, daemon, ordinary_key):
    return make_reference(module_folder / "key.ref", ordinary_key.crt, daemon.socket)


def get_extensions(certificate):
    text = run_without_provider("x509", "-text", "-noout", input=certificate).text
    return text[text.index("Exponent:") : text.rindex("Signature Algorithm")]


def include_system_config(directory, text):
    """Returns the environment for our config on a system whose own config is `text`."""
    (directory / "system.cnf").write_text(text)
    config = CONFIG.read_text().replace(SYSTEM_CONFIG, str(directory / "system.cnf"))
    (directory / "openssl.cnf").write_text(config)
    return {"OPENSSL_CONF": directory / "openssl.cnf"}


def test_self_signed_certificate_is_a_ca(reference, ordinary_key):
    command = ("req", "-x509", "-subj", "/CN=example", "-key")
    system = {"OPENSSL_CONF": SYSTEM_CONFIG}
    expected = get_extensions(run_without_provider(*command, ordinary_key.key, env=system).stdout)
    assert "CA:TRUE" in expected
    for key in (ordinary_key.key, reference):
        assert get_extensions(run_with_provider(*command, key).stdout) == expected


def test_issued_certificate_is_not_a_ca(reference, ordinary_key):
    request = run_with_provider("req", "-new", "-subj", "/CN=example", "-key", reference).stdout
    for key in (ordinary_key.key, reference):
        certificate = run_with_provider("x509", "-req", "-key", key, input=request).stdout
        assert "Basic Constraints" not in get_extensions(certificate)


def test_system_providers_and_tls_policy_apply(reference, folder):
    env = include_system_config(folder, CUSTOM_CONFIG)
    providers = run_with_provider("list", "-providers", env=env).text
    assert sorted(re.findall(r"^  (\w+)$", providers, re.MULTILINE)) == [
        "base",
        "batchrsa",
        "default",
    ]
    suites = run_with_provider("ciphers", "-s", "-tls1_3", env=env).text
    assert suites.strip() == "TLS_CHACHA20_POLY1305_SHA256"
    assert len(run_with_provider("dgst", "-sign", reference, env=env).stdout) == 256


def test_system_default_properties_apply(folder):
    env = include_system_config(folder, CUSTOM_CONFIG + "default_properties = fips=yes\n")
    assert "unsupported" in run_with_provider("rand", 1, env=env, check=False).stderr


def test_system_config_is_optional(reference, folder):
    env = include_system_config(folder, "")
    (folder / "system.cnf").unlink()
    assert len(run_with_provider("dgst", "-sign", reference, env=env).stdout) == 256
