"""When three-primes renews, and which certificate it deploys. certbot always fails here."""

import datetime
import getpass
import os
import time

import pytest
from authority import DAY, PEM, now
from certbot_host import read_leaf
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import NoEncryption, PrivateFormat
from harness import BATCHRSA, run

pytestmark = pytest.mark.sanitize
NAME = "example.com"
RENEWAL_FILE = "[renewalparams]\nauthenticator = standalone\n"


def create_pair(age_days, name=NAME):
    """Returns a key and a 90-day certificate, in PEM. The policy ignores the key's type."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    start = now() - datetime.timedelta(days=age_days)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1)
    builder = builder.not_valid_before(start).not_valid_after(start + 90 * DAY)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    return (
        key.private_bytes(PEM, PrivateFormat.PKCS8, NoEncryption()),
        builder.sign(key, hashes.SHA256()).public_bytes(PEM),
    )


class Lineage:
    def __init__(self, directory, start_daemon):
        self.live = directory / "live" / NAME
        self.state = directory / "batchrsa" / NAME
        self.renewal_file = directory / f"renewal/{NAME}.conf"
        self.site_file = directory / f"sites/{NAME}.pem"
        self.arguments_file = directory / "arguments"
        for path in (self.live, self.renewal_file.parent, directory / "keys", directory / "bin"):
            path.mkdir(0o700, parents=True)
        for program, body in (
            ("nginx", "exit 0"),
            ("certbot", f'printf "%s\\0" "$@" >{self.arguments_file}; exit 1'),
        ):
            (directory / "bin" / program).write_text(f"#!/bin/sh\n{body}\n")
            (directory / "bin" / program).chmod(0o755)
        self.env = {
            "PATH": directory / "bin",
            "BATCHRSA_KEYS": directory / "keys",
            "BATCHRSA_REFS": directory / "refs",
            "BATCHRSA_SITES": directory / "sites",
            "BATCHRSA_NGINX_CONF": directory / "nginx.conf",
            "BATCHRSA_NGINX_USER": getpass.getuser(),
            "BATCHRSA_SOCKET": start_daemon(keys=[directory / "keys"]).socket,
        }
        self.renewal_file.write_text(RENEWAL_FILE)
        self.write_live_pair(create_pair(0))

    def write_live_pair(self, pair):
        for filename, contents in zip(("privkey.pem", "fullchain.pem"), pair, strict=True):
            (self.live / filename).write_bytes(contents)

    def write_state(self, pair):
        self.state.mkdir(parents=True)
        (self.state / "current.pem").write_bytes(b"".join(pair))
        (self.state / "last-run").touch()

    def run(self, *arguments):
        return run(BATCHRSA, *arguments, self.live, env=self.env, check=False)

    def is_serving_fallback(self):
        served = read_leaf(self.site_file)
        paths = (self.live / "fullchain.pem", self.state / "current.pem")
        assert served in map(read_leaf, paths)
        return served == read_leaf(paths[0])


@pytest.fixture
def lineage(folder, start_daemon):
    return Lineage(folder, start_daemon)


@pytest.mark.parametrize(
    ("age_days", "live_age_days", "live_name", "expected_due", "expected_fallback"),
    [
        (1, 30, NAME, False, False),
        (67, 70, NAME, False, False),
        (68, 70, NAME, True, False),
        (60, 0, NAME, True, False),
        (78, 18, NAME, True, False),
        (79, 19, NAME, True, True),
        (85, 89, NAME, True, False),
        (1, 0, f"www.{NAME}", True, True),
    ],
)
def test_renewal_and_fallback(
    lineage, age_days, live_age_days, live_name, expected_due, expected_fallback
):
    assert lineage.run("certbot-hook").returncode == 0
    lineage.write_live_pair(create_pair(live_age_days, live_name))
    lineage.write_state(create_pair(age_days))
    assert lineage.run("three-primes", "--due").returncode == expected_due
    assert lineage.arguments_file.exists() == expected_due
    assert lineage.is_serving_fallback() == expected_fallback


def test_hook_falls_back_if_the_timer_does_not_run(lineage):
    lineage.write_state(create_pair(60))
    assert lineage.run("certbot-hook").returncode == 0
    assert not lineage.is_serving_fallback()
    os.utime(lineage.state / "last-run", (0, time.time() - 3 * 86400))
    assert "batchrsa-certbot.timer" in lineage.run("certbot-hook").stderr
    assert lineage.is_serving_fallback()


def test_failed_enrollment_leaves_no_state(lineage):
    assert lineage.run("three-primes").returncode == 1
    assert lineage.arguments_file.exists()
    assert list(lineage.state.parent.iterdir()) == []


@pytest.mark.parametrize("path", ["batchrsa/keys", "ssl/keys"])
def test_disable_rejects_a_directory_outside_live(lineage, folder, path):
    """The state directory of /etc/ssl/keys would be /etc/batchrsa/keys."""
    key_file = folder / "batchrsa/keys/site.key"
    key_file.parent.mkdir(parents=True)
    key_file.touch()
    result = run(BATCHRSA, "three-primes", "--disable", folder / path, env=lineage.env, check=False)
    assert key_file.exists()
    assert result.returncode == 1
    assert str(folder / path) in result.stderr


def test_disable_deletes_the_state_of_a_deleted_certificate(lineage):
    lineage.write_state(create_pair(1))
    lineage.renewal_file.unlink()
    assert lineage.run("three-primes", "--disable").returncode == 0
    assert list(lineage.state.parent.iterdir()) == []


def test_post_hook_runs_after_a_killed_run(lineage, folder):
    lineage.write_state(create_pair(80))
    hooks = f"pre_hook = kill -KILL $PPID\npost_hook = : >{folder}/restarted\n"
    lineage.renewal_file.write_text(RENEWAL_FILE + hooks + "autorenew = False\n")
    lineage.write_live_pair(create_pair(0))
    assert lineage.run("three-primes", "--due").returncode == -9
    assert not (folder / "restarted").exists()
    lineage.write_live_pair(create_pair(81))
    assert lineage.run("three-primes", "--due").returncode == 0
    assert (folder / "restarted").exists()


@pytest.mark.parametrize(
    ("parameters", "expected_arguments"),
    [
        (
            "authenticator = dns-rfc2136\ndns_rfc2136_credentials = '/a, b.ini' # comment\n"
            "dns_rfc2136_force = True\ndns_rfc2136_off = False\nnginx_ctl = other\n"
            "pref_challs = dns-01, http-01\npreferred_chain = ISRG Root X1\nserver = None\n",
            [
                "--authenticator=dns-rfc2136",
                "--dns-rfc2136-credentials=/a, b.ini",
                "--dns-rfc2136-force",
                "--preferred-challenges=dns-01,http-01",
                "--preferred-chain=ISRG Root X1",
            ],
        ),
        (
            "authenticator = webroot\nwebroot_path = /a, /b\n[[webroot_map]]\n2001:db8::1 = /c\n",
            ["--authenticator=webroot", '--webroot-map={"example.com":"/b"}'],
        ),
        (
            'authenticator = webroot\nwebroot_path = /a,\n[[webroot_map]]\nexample.com = /x"y\n',
            ["--authenticator=webroot", '--webroot-map={"example.com":"/x\\"y"}'],
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_renewal_parameters_become_options(lineage, parameters, expected_arguments, newline):
    lineage.renewal_file.write_text(
        f"\ufeff# comment\n[renewalparams]\n{parameters}", newline=newline
    )
    lineage.run("three-primes")
    arguments = lineage.arguments_file.read_text().split("\0")[:-1]
    assert arguments[arguments.index(expected_arguments[0]) :] == expected_arguments


@pytest.mark.parametrize("line", ["no value", "key = 'unterminated", "[section", "a = 'b' c"])
def test_malformed_renewal_file_is_reported_with_its_line(lineage, line):
    lineage.renewal_file.write_text(f"{RENEWAL_FILE}{line}\n")
    result = lineage.run("three-primes")
    assert result.returncode == 1
    assert f"{lineage.renewal_file}:3:" in result.stderr
    assert not lineage.state.exists()


@pytest.mark.parametrize("options", [("--bits", 2049), ("--bits", 1024), ("--due", "--disable")])
def test_invalid_options_are_rejected(lineage, options):
    assert lineage.run("three-primes", *options).returncode == 2
