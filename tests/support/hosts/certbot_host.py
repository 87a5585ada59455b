"""A test host with real certbot, and with Pebble, Let's Encrypt's test server, as its CA."""

import json
import os
import re
import shlex
import shutil
import ssl
import sys
from pathlib import Path

import pytest
from harness import ROOT, Process, accepts, free_port, run
from machine import Machine, settings
from nginx import certificate, server
from tls_client import connect, context

LETSENCRYPT = Path("/etc/letsencrypt")
SITES = Path("/etc/batchrsa/sites")
SITE_NAME = "example.com"
# The interpreter of each certbot: the venv has PyPI's latest.
CERTBOT_PYTHON = {"latest": sys.executable, "debian": "/usr/bin/python3"}
# For the slow tests in tests/certbot.
EXHAUSTIVE = bool(os.environ.get("BATCHRSA_EXHAUSTIVE"))
SELECTED_VERSIONS = list(CERTBOT_PYTHON) if EXHAUSTIVE else ["latest"]

# A stand-in for `certbot certonly --csr` that is fast enough to run at every crash point.
STUB_CERTBOT = """
for option; do case $option in --csr=*) csr=${{option#*=}};; esac; done
cd "${{csr%/*}}"
openssl x509 -req -in "$csr" -CA {0.crt} -CAkey {0.key} -copy_extensions copy -out cert.pem 2>&-
cp {0.crt} chain.pem
cat cert.pem chain.pem >fullchain.pem
"""


class Pebble(Process):
    """Treats every challenge as valid, so it resolves no name and opens no connection."""

    def __init__(self, directory, identity):
        self.port = free_port()
        self.crt = identity.crt
        self.url = f"https://localhost:{self.port}/dir"
        config = {
            "listenAddress": f"127.0.0.1:{self.port}",
            "certificate": str(identity.crt),
            "privateKey": str(identity.key),
        }
        (directory / "pebble.json").write_text(json.dumps({"pebble": config}))
        env = {
            "PEBBLE_VA_ALWAYS_VALID": 1,
            "PEBBLE_VA_NOSLEEP": 1,
            "PEBBLE_WFE_NONCEREJECT": 0,
            "PEBBLE_AUTHZREUSE": 0,
        }
        command = ("pebble", "-config", directory / "pebble.json")
        super().__init__(*command, log_path=directory / "pebble.log", env=env)

    def ready(self):
        return accepts(self.port)

    def count_certificates(self):
        return self.log().count("Issued certificate serial")


def describe_key(path):
    """Returns the first line of OpenSSL's description, such as "(2048 bit, 3 primes)"."""
    return run("openssl", "pkey", "-in", path, "-noout", "-text").text.split("\n")[0].split(": ")[1]


def read_leaf(path):
    """Returns the first certificate in a PEM file, as DER."""
    text = Path(path).read_text()
    end = text.index(ssl.PEM_FOOTER) + len(ssl.PEM_FOOTER)
    return ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) : end])


def assert_key_matches(key_path, certificate_path):
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_path, key_path)


def install_release_scripts(commit, directory):
    """Writes the shell scripts that `commit` has in conf/ into `directory`."""
    if shutil.which("git") is None:
        pytest.skip("needs git")
    git = ("git", "-c", "safe.directory=*")
    listing = run(*git, "ls-tree", "--name-only", f"{commit}:conf", cwd=ROOT, check=False)
    if listing.returncode != 0:
        pytest.skip(f"needs commit {commit} in the git history")
    directory.mkdir(exist_ok=True)
    for filename in listing.text.split():
        if filename.startswith("certbot-"):
            script = run(*git, "show", f"{commit}:conf/{filename}", cwd=ROOT).stdout
            (directory / filename).write_bytes(script)
            (directory / filename).chmod(0o755)


class CertbotHost(Machine):
    live = LETSENCRYPT / "live" / SITE_NAME
    renewal_file = LETSENCRYPT / f"renewal/{SITE_NAME}.conf"
    state = LETSENCRYPT / "batchrsa" / SITE_NAME
    current_pem = state / "current.pem"
    site_file = SITES / f"{SITE_NAME}.pem"

    def __init__(self, directory, identity):
        super().__init__(directory, "certbot.md")
        self.identity = identity
        self.pebble = Pebble(directory, identity)
        self.pebble.unit = "pebble.service"

    def prepare(self):
        self.add(self.pebble).start()
        self.env |= {"REQUESTS_CA_BUNDLE": self.pebble.crt, "no_proxy": "localhost"}
        # Without it, a command that lacks --server would contact Let's Encrypt.
        LETSENCRYPT.mkdir()
        (LETSENCRYPT / "cli.ini").write_text(f"server = {self.pebble.url}\n")

    def select_certbot(self, version, prelude=""):
        """`version` is "stub" or a key of CERTBOT_PYTHON. `prelude` is Python that runs first."""
        if version == "stub":
            self.program("certbot", STUB_CERTBOT.format(self.identity))
            return
        code = f"{prelude}\nimport sys, certbot.main; sys.exit(certbot.main.main())"
        self.program("certbot", f'exec {shlex.join([CERTBOT_PYTHON[version], "-c", code])} "$@"')

    def run_certbot(self, *arguments, **options):
        words = ["certbot", *map(str, arguments), "--non-interactive"]
        return self.shell(shlex.join(words), **options)

    def renew(self, *options, **run_options):
        forced = ("--force-renewal", "--no-random-sleep-on-renew")
        return self.run_certbot("renew", *forced, *options, **run_options)

    def create_site(self, *options):
        """Obtains a certificate, and follows the guide's "Set up"."""
        self.run_certbot(
            *("certonly", "--agree-tos", "--register-unsafely-without-email", "-d", SITE_NAME),
            *(options or ("--webroot", "-w", self.folder, "--key-type", "rsa")),
        )
        self.configure_nginx(certificate(self.live / "fullchain.pem", self.live / "privkey.pem"))
        self.nginx.start()
        install_commands, reload_commands = self.blocks("Set up")
        self.give_nginx_access()
        self.shell(install_commands)
        self.configure_nginx(*self.blocks("Set up", "nginx"))
        self.reloading(reload_commands)

    def configure_nginx(self, directives):
        self.nginx.configure(sites=server(443, f"server_name {SITE_NAME};", directives))

    def enroll_with_release(self, **options):
        """Runs abe2cfc's certbot-three-primes from its installed path, and then upgrades it."""
        cryptography = run(
            CERTBOT_PYTHON["debian"], "-c", "import cryptography; print(cryptography.__version__)"
        )
        if int(cryptography.text.split(".")[0]) >= 45:
            pytest.skip("needs a certbot that can load three-prime keys, such as Debian 12's")
        directory = Path("/usr/share/batchrsa")
        scripts = {path: path.read_bytes() for path in directory.glob("certbot-*")}
        install_release_scripts("abe2cfc", directory)
        result = self.shell(f"{directory}/certbot-three-primes {self.live}", **options)
        for path, contents in scripts.items():
            path.write_bytes(contents)
        return result

    def run_timer(self, **options):
        (command,) = settings("batchrsa-certbot.service", "ExecStart")
        return self.shell(command, **options)

    def get_served_certificate(self):
        """Pebble generates a new root at each start, so the certificate is not verified."""
        tls = context()
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
        with connect(443, tls, SITE_NAME) as connection:
            return connection.getpeercert(binary_form=True)

    def assert_serves(self, path):
        assert read_leaf(self.site_file) == read_leaf(path)
        self.nginx.wait_for(lambda: self.get_served_certificate() == read_leaf(path), str(path))

    def assert_live_is_consistent(self):
        cert, chain, fullchain = (self.live / f"{n}.pem" for n in ("cert", "chain", "fullchain"))
        assert_key_matches(self.live / "privkey.pem", fullchain)
        assert cert.read_text() + chain.read_text() == fullchain.read_text()

    def assert_on_three_primes(self, key_description="(2048 bit, 3 primes)"):
        """nginx serves a three-prime key, and certbot's lineage has an ordinary one."""
        assert describe_key(self.current_pem) == key_description
        assert self.current_pem.stat().st_mode & 0o777 == 0o600
        assert {path.name for path in self.state.iterdir()} == {"current.pem", "last-run"}
        self.assert_serves(self.current_pem)
        self.assert_live_is_consistent()
        assert not re.search("[3-5] primes", describe_key(self.live / "privkey.pem"))
        assert f"privkey = {self.live}/privkey.pem\n" in self.renewal_file.read_text()
        assert "reuse_key" not in self.renewal_file.read_text()
