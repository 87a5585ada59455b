"""docs/private-ca.md, command by command, with real nginx and the TLS libraries of devices."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BATCHRSA, BUILD, Family, run
from machine import NGINX_CONF, Machine
from messages import assert_failed
from php import Php
from tls_client import Load, connect, context, exponent_of

NAME = "mqtt.example.com"
GREETING = "hello, device"
SUITES = {
    "mbedtls": ["TLS-ECDHE-RSA-WITH-AES-128-GCM-SHA256", "TLS-RSA-WITH-AES-128-GCM-SHA256"],
    "wolfssl": ["TLS13-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256"],
    "gnutls": [
        "NORMAL:-VERS-ALL:+VERS-TLS1.3",
        "NORMAL:-VERS-ALL:+VERS-TLS1.2:-KX-ALL:+ECDHE-RSA",
        "NORMAL:-VERS-ALL:+VERS-TLS1.2:-KX-ALL:+RSA",
    ],
}
MAKE_AUTHORITY = """
new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2'
$new -subj /CN=fleet -keyout ca.key -out ca.crt
$new -subj /CN=stranger -keyout stranger.key -out stranger.crt
$new -subj /CN=device -keyout device.key -out device.crt -CA ca.crt -CAkey ca.key \\
    -addext basicConstraints=CA:FALSE
"""


class Fleet(Machine):
    port = 8883
    web_port = 8884

    def prepare(self):
        os.mkfifo(self.folder / "idle")
        # With one worker, connections in a row meet the members in turn.
        NGINX_CONF.write_text(NGINX_CONF.read_text().replace("worker_processes auto;", ""))

    def serve(self):
        """The broker is a server that greets. A second one is for the load, which speaks HTTP."""
        self.nginx.start()
        self.shell(*self.blocks("Sign the certificates"))
        self.give_nginx_access()
        prepare, reload = self.blocks("Configure nginx")
        self.shell(prepare)
        (block,) = self.blocks("Configure nginx", "nginx")
        web = block.replace(f" {self.port}", f" {self.web_port}").replace(":1883", ":80")
        broker = f'server {{ listen 127.0.0.1:1883; return "{GREETING}"; }}'
        with NGINX_CONF.open("a") as config:
            config.write(f"stream {{\n{block}{web}{broker}\n}}\n")
        Path("/var/www/html/index.html").write_text("hello")
        self.reloading(reload)

    def device(self, library, suite, identity="device", authority="ca.crt"):
        """Whether a device on this library gets through to the broker."""
        crt, key = f"{identity}.crt", f"{identity}.key"
        command = [BUILD / f"tests/device-{library}", self.port, NAME, authority, crt, key, suite]
        if library == "gnutls":
            # It hangs up at the end of its input, and a pipe that it holds open itself has none.
            command = [
                *("sh", "-c", 'exec "$@" <>idle', "sh"),
                *("gnutls-cli", "--port", self.port, "127.0.0.1", "--priority", suite),
                *("--verify-hostname", NAME, "--x509cafile", authority),
                *("--x509certfile", crt, "--x509keyfile", key),
            ]
        return GREETING in run(*command, cwd=self.folder, check=False).text

    def tls(self, kind="tls1.3"):
        made = context(self.folder / "ca.crt", kind=kind)
        made.load_cert_chain(self.folder / "device.crt", self.folder / "device.key")
        return made

    def assert_devices_connect(self, rounds):
        for library, suites in SUITES.items():
            for suite in suites:
                for _ in range(rounds):
                    assert self.device(library, suite), (library, suite)

    def exponents(self, name=NAME):
        """Those of one turn through the family."""
        seen = set()
        for _ in range(8):
            with connect(self.port, self.tls(), name) as connection:
                seen.add(exponent_of(connection))
        return seen


@pytest.fixture
def fleet(folder):
    with Fleet(folder, "private-ca.md") as host:
        host.shell(MAKE_AUTHORITY)
        yield host


def test_the_whole_guide(fleet):
    fleet.shell(fleet.blocks("Make the family")[0])
    php = Php(fleet)
    fleet.serve()
    first = Family(Path("/etc/batchrsa/fleet-1"))
    assert php.can(first[0].ref) == set()
    exponents = {member.exponent for member in first}
    assert fleet.exponents() == exponents

    # Eight connections in a row meet every member.
    fleet.assert_devices_connect(rounds=8)
    assert fleet.daemon.status()["premasters"] == 16
    for library, suites in SUITES.items():
        assert not fleet.device(library, suites[0], identity="stranger")
        assert not fleet.device(library, suites[0], authority="stranger.crt")

    certificates = [member.crt.read_bytes() for member in first]
    failed = fleet.shell(f"cd /etc; sign_family {first.folder}", check=False)  # no CA is there
    assert failed.returncode != 0
    assert [member.crt.read_bytes() for member in first] == certificates

    shutil.rmtree(first.private)
    fleet.reloading(*fleet.blocks("Renew the certificates"))
    assert fleet.exponents("ota.example.com") == fleet.exponents("192.0.2.7") == exponents

    (replace,) = fleet.blocks("Replace the family")
    kinds = [fleet.tls(kind) for kind in ("tls1.3", "ecdhe", "key-exchange")]
    with Load(fleet.web_port, kinds, [NAME]) as load:
        load.sample()
        fleet.reloading(replace)
        fleet.remove_family(first.public)
        load.sample()
        fleet.daemon.cli("reload", "--no-grace")
        fleet.assert_devices_connect(rounds=1)
        load.sample()
    assert fleet.daemon.status()["keys"] == 8
    assert_failed(fleet.daemon.cli("check", first[0].ref, check=False), first[0].ref, "not loaded")


def test_a_family_around_the_servers_key(fleet, ordinary_key):
    shutil.copy(ordinary_key.key, fleet.folder / "server.key")
    fleet.shell(fleet.blocks("Make the family")[1])
    fleet.serve()
    assert len(fleet.exponents()) == 8
    fleet.daemon.cli("check", ordinary_key.crt)


def test_nginx_reads_odd_folder_names_as_printed(fleet, family):
    odd = family.copy(fleet.folder / "a \"b\" \\n;{c} #'d'")
    lines = run(BATCHRSA, "nginx-conf", odd.folder).text
    assert len(re.findall("ssl_certificate ", lines)) == 8
    fleet.nginx.configure(odd=f"server {{ listen 127.0.0.1:{fleet.port} ssl; {lines} }}")
    fleet.nginx.test_config()
