"""docs/pkcs11.md, command by command, with the real programs."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
from authority import Authority
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from harness import Process, accepts, run
from machine import Machine, Service, need
from tls_client import connect, context

ZONE = """$TTL 60
@ SOA ns hostmaster 1 3600 600 86400 60
@ NS ns
ns A 192.0.2.1
"""


class Host(Machine):
    def set_up(self, key):
        """The certificate comes from an intermediate, so a client needs the chain."""
        self.root = Authority(self.folder)
        issuer = Authority(self.folder, "issuer", self.root)
        shutil.copy(
            issuer.issue(load_pem_private_key(key.read_bytes(), None).public_key(), key).crt,
            self.folder / "fullchain.pem",
        )
        shutil.copy(key, self.folder / "privkey.pem")
        (commands,) = self.blocks("Set up")
        self.module = re.search("MODULE=.*\n", commands)[0]
        return self.shell(commands).text

    def follow(self, commands):
        return self.shell(self.module + commands)


class JavaServer(Process):
    def ready(self):
        return accepts(8443)


@pytest.fixture
def host(folder):
    with Host(folder, "pkcs11.md") as machine:
        yield machine


def key_of(keystore, kind):
    return (keystore.ordinary() if kind == "RSA" else keystore.elliptic(kind)).key


def test_pkcs11_tool_finds_no_errors(host, ordinary_key):
    report = host.set_up(ordinary_key.key)
    assert re.findall(r"label: +(.*)", report) == ["site", "site", "site", "site issuer 1"]
    for line in ("    RSA-PKCS: OK", "SHA256-RSA-PKCS: OK", "No errors"):
        assert line in report


def test_a_user_outside_the_group_finds_an_empty_slot(host, ordinary_key):
    host.set_up(ordinary_key.key)
    slots = host.follow('runuser -u nobody -- pkcs11-tool --module "$MODULE" --list-slots')
    assert "(empty)" in slots.text
    tokens = host.shell("runuser -u nobody -- p11tool --list-token-urls", check=False)
    assert "batchrsa" not in tokens.text + tokens.stderr


@pytest.mark.parametrize("kind", ["RSA", "P-256"])
def test_java(host, keystore, kind):
    need("jarsigner")
    for program in ("java", "jarsigner"):  # the default JDK, which may not be Debian's
        (host.folder / "bin" / program).symlink_to(Path(shutil.which(program)).resolve())
    host.set_up(key_of(keystore, kind))
    # Java cannot use this key, and must not fail because of it.
    ed25519_key = keystore.elliptic("ED25519")
    host.shell(f"batchrsa import --name ed25519 {ed25519_key.key}")
    shutil.copy(ed25519_key.crt, "/etc/batchrsa/certificates/ed25519.pem")
    sign, serve = host.blocks("Java")
    with zipfile.ZipFile(host.folder / "app.jar", "w") as jar:
        jar.writestr("hello.txt", "hello")
    host.follow(sign)
    assert "jar verified" in host.shell("jarsigner -verify app.jar").text

    if kind == "RSA":
        encrypt = "echo secret | openssl pkeyutl -encrypt -certin -inkey fullchain.pem"
        program = Path(__file__).with_name("Decrypt.java")
        java = f"java -Djava.security.properties=batchrsa.security {program}"
        assert host.shell(f"{encrypt} | {java}").text == "secret\n"

    source = Path(__file__).with_name("TlsServer.java")
    command = ("sh", "-c", "exec " + serve.replace("-jar server.jar", str(source)))
    with JavaServer(*command, log_path=host.folder / "java.log", cwd=host.folder):
        for kind in ("tls1.3", "ecdhe"):
            with connect(8443, context(host.root.crt, kind=kind, ciphers="ECDHE")) as connection:
                assert connection.recv(6) == b"hello\n"


@pytest.mark.parametrize("kind", ["RSA", "P-384", "ED25519"])
def test_gnutls_openssh_and_knot(host, keystore, kind):
    need("knotd")
    host.set_up(key_of(keystore, kind))
    (gnutls,) = host.blocks("GnuTLS")
    if kind == "ED25519":
        gnutls = gnutls.replace("# an Ed25519 key needs", "")
        (listing,) = host.blocks("Ed25519 keys")
        assert re.findall(r"label: +(site)$", host.follow(listing).text, re.MULTILINE) == 3 * [
            "site"
        ]
    assert "Verifying against public key in the token... ok" in host.shell(gnutls).stderr

    if kind != "ED25519":
        (ssh,) = host.blocks("An SSH certificate authority")
        host.follow("ssh-keygen -q -t ed25519 -N '' -f id_ed25519\n" + ssh)
        authority = host.shell("ssh-keygen -l -f ca.pub").text.split()[1]
        # It checks a certificate's signature as it reads it.
        assert authority in host.shell("ssh-keygen -L -f id_ed25519-cert.pub").text

    (settings,), (commands,) = (host.blocks("DNSSEC with Knot", form) for form in ("yaml", "sh"))
    module = host.follow('printf %s "$MODULE"').text
    with Path("/etc/knot/knot.conf").open("a") as config:
        config.write(re.sub(r"/usr/lib/\S+\.so", module, settings))
    zone = Path("/var/lib/knot/example.com.zone")
    zone.write_text(ZONE)
    run("install", "-d", "-o", "knot", "-g", "knot", "/run/knot")
    algorithm = {"RSA": "RSASHA256", "P-384": "ECDSAP384SHA384"}.get(kind, kind)
    host.shell(commands.replace("RSASHA256", algorithm))
    knot = host.add(Service(host.folder, "knot.service", Path("/run/knot/knot.sock"))).start()
    knot.wait_for(lambda: "RRSIG" in zone.read_text(), "the signed zone")
    run("kzonecheck", "--dnssec", "on", "--origin", "example.com", zone)
