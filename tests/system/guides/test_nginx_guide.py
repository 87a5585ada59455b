"""Follows the nginx, rotation and going-back guides under load, and runs conf/nginx.conf."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from authority import Authority
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from harness import BUILD, ROOT
from machine import KEYS, NGINX_CONF, Machine
from nginx import PAGE, server
from php import Php
from tls_client import KINDS, Load, context, visit

# A shell pattern for the first host's key files would match the second's.
HOSTS = ("site.test", "site.test-eu")
FAMILY = {65537, 65539, 65543, 65551, 65557, 65563, 65579, 65581}
TLS = Path("/etc/nginx/tls")
REF = f"/etc/batchrsa/refs/{HOSTS[0]}.ref"
BACK = "An nginx site"


def issue_for_key(authority, key, name, crt):
    issued = authority.issue(load_pem_public_key(key.pub.read_bytes()), None, name)
    shutil.copy(issued.crt, crt)


class Operator(Machine):
    """A host that serves two sites from their own keys."""

    def __init__(self, folder, keystore):
        super().__init__(folder, "nginx.md")
        self.keystore = keystore
        self.authority = Authority(folder)

    def prepare(self):
        TLS.mkdir(exist_ok=True)
        for host in HOSTS:
            key = self.keystore.ordinary(name=host)
            shutil.copy(key.key, TLS / f"{host}.key")
            issue_for_key(self.authority, key, host, TLS / f"{host}.crt")
            self.set_lines(host, self.blocks("Before you start", "nginx")[-1])
        self.php = Php(self)
        self.nginx.start()

    def set_lines(self, host, lines):
        site = server(443, f"server_name {host};", lines.replace("example.com", host))
        self.nginx.configure(**{host: site})

    def sign_requests(self, host):
        for csr in TLS.glob(f"{host}/*.csr"):
            issued = self.authority.issue_member(SimpleNamespace(csr=csr, ref=None), host)
            shutil.copy(issued.crt, csr.with_suffix(".crt"))

    def follow(self, heading, host, guide=None):
        for block in self.blocks(heading, r"(?:sh|nginx)", guide):
            if "ssl_certificate " in block or block.startswith("include "):
                self.set_lines(host, block)
                continue
            run = self.reloading if "-s reload" in block else self.shell
            run(block.replace("example.com", host))
            if "batchrsa keygen" in block:
                self.sign_requests(host)
        if heading == BACK and (TLS / host).exists():
            self.remove_family(TLS / host)

    def signs_in_daemon(self, host):
        """Whether handshakes with this host move the daemon's count, with no other load."""
        before = self.daemon.status()["requests"]
        visit(443, context(self.authority.crt), host)
        return self.daemon.status()["requests"] > before


@pytest.fixture
def operator(folder, keystore):
    with Operator(folder, keystore) as machine:
        yield machine


def test_guide_one_host_at_a_time_under_load(operator):
    contexts = [context(operator.authority.crt, kind=kind) for kind in KINDS]
    expected = {host: {65537} for host in HOSTS}
    batching = dict.fromkeys(HOSTS, False)
    stages = (
        ("nginx.md", "With the certificate you have", {65537}, True),
        ("nginx.md", "With a key family", FAMILY, True),
        ("going-back.md", BACK, {65537}, False),
    )
    operator.give_nginx_access()
    for guide, heading, exponents, in_daemon in stages:
        for host in HOSTS:
            expected[host], batching[host] = exponents, in_daemon
            with Load(443, contexts, HOSTS) as load:
                assert load.sample(3)
                operator.follow(heading, host, guide)
                # The first sample takes the handshakes that were still under way.
                assert load.sample(4)
                assert load.sample(8 * operator.nginx.worker_count + 24) == expected
            assert {name: operator.signs_in_daemon(name) for name in HOSTS} == batching
            if batching[HOSTS[0]]:
                assert operator.php.can(REF) == set()
    assert not list(KEYS.iterdir())
    assert not re.search(r"\[(warn|error|emerg)\]", operator.nginx.log())


def test_rotating_a_key_fails_no_handshake(operator, keystore):
    host, guide = HOSTS[0], "rotate-a-key.md"
    operator.give_nginx_access()
    operator.follow("With the certificate you have", host)
    new_key = keystore.ordinary(name="rotated")
    shutil.copy(new_key.key, operator.folder / "new.key")
    issue_for_key(operator.authority, new_key, host, operator.folder / "new.crt")
    with Load(443, [context(operator.authority.crt)], [host]) as load:
        for heading in ("Load the new key", "Switch the server", "Remove the old key"):
            operator.follow(heading, host, guide)
            load.sample()
        operator.daemon.cli("check", TLS / f"{host}.crt")  # in its grace period
        operator.follow("Withdraw a leaked key", host, guide)
        load.sample()
    assert [path.name.rpartition("-")[0] for path in KEYS.iterdir()] == [f"{host}-2"]
    assert operator.daemon.cli("check", TLS / f"{host}.crt", check=False).returncode == 1
    assert operator.signs_in_daemon(host)


# What purging the packages does. The module's maintainer script deletes its load_module line.
# The units stay, since the fixture reads them when it stops the services.
PURGE = f"""
rm /etc/nginx/modules-enabled/*batchrsa*
make -C {ROOT} uninstall BUILD={BUILD} DESTDIR=/ PREFIX=/usr UNITDIR=/run/no-units
"""


def test_nginx_starts_after_going_back_and_uninstalling(operator):
    original_config = NGINX_CONF.read_text()
    operator.program("apt-get", PURGE)
    operator.give_nginx_access()
    for host in HOSTS:
        operator.follow("With the certificate you have", host)
    operator.follow(BACK, HOSTS[0], "going-back.md")
    assert [path.name.rpartition("-")[0] for path in KEYS.iterdir()] == [HOSTS[1]]
    assert [path.stem for path in Path(REF).parent.iterdir()] == [HOSTS[1]]

    result = operator.shell(*operator.blocks("Uninstall", guide="going-back.md"), check=False)
    assert result.returncode == 1
    assert f"{HOSTS[1]}.ref" in result.text
    operator.shell("systemctl restart nginx")
    assert operator.signs_in_daemon(HOSTS[1])

    operator.follow(BACK, HOSTS[1], "going-back.md")
    operator.daemon.stop()
    operator.shell(*operator.blocks("Uninstall", guide="going-back.md"))
    assert not list(Path("/usr/lib/nginx/modules").glob("*batchrsa*"))
    assert NGINX_CONF.read_text() == original_config
    for host in HOSTS:
        assert visit(443, context(operator.authority.crt), host).page == PAGE


def test_going_back_keeps_the_key_if_the_original_is_missing(operator):
    operator.give_nginx_access()
    operator.follow("With the certificate you have", HOSTS[0])
    (TLS / f"{HOSTS[0]}.key").unlink()
    operator.set_lines(HOSTS[0], *operator.blocks(BACK, "nginx", "going-back.md"))
    script = operator.blocks(BACK, guide="going-back.md")[0].replace("example.com", HOSTS[0])
    # An interactive shell goes on after a failed command.
    assert operator.shell(f"set +e\n{script}", check=False).returncode == 1
    operator.daemon.restart()
    assert operator.signs_in_daemon(HOSTS[0])
    operator.nginx.log_path.write_text("")  # nginx -t logged the missing file


def test_taking_www_data_out_of_the_group_fails_no_handshake(operator):
    operator.shell("usermod -aG batchrsa www-data; systemctl restart 'php*-fpm'")
    operator.follow("With the certificate you have", HOSTS[0])
    assert operator.php.can(REF) >= {"sign", "list sites"}
    with Load(443, [context(operator.authority.crt)], HOSTS[:1]) as load:
        operator.give_nginx_access()
        (script,) = operator.blocks("Remove a shared account from the group", guide="install.md")
        operator.reloading(script)
        load.sample()
        operator.reloading("nginx -s reload")
        load.sample()
    assert operator.signs_in_daemon(HOSTS[0])
    assert operator.php.can(REF) == set()


def test_example_configuration(folder, keystore, ordinary_key):
    family = keystore.family(count=4, name="devices.example.com")
    root = Authority(folder)
    text = (ROOT / "conf/nginx.conf").read_text().replace("#batchrsa_", "batchrsa_")
    broker = f'server {{ listen 127.0.0.1:1883; return 200 "{PAGE}"; }}'
    text = text.replace("\nhttp {", f"\nhttp {{ {broker}")
    with Machine(folder, "nginx.md") as machine:
        NGINX_CONF.write_text(text.replace("worker_processes auto;", ""))
        shutil.copytree(family.public, TLS / "devices")
        issue_for_key(root, ordinary_key, "example.com", TLS / "example.com.crt")
        machine.daemon.cli("import", "--name", "example.com", ordinary_key.key)
        machine.daemon.cli("import", family.private)
        Path("/var/www/html/index.html").write_text(PAGE)
        machine.nginx.start()
        client = context(root.crt, *(member.crt for member in family))
        assert visit(443, client, "example.com").page == PAGE
        assert visit(8883, client, "example.com").page == PAGE
        exponents = [visit(443, client, "devices.example.com").exponent for _ in family]
        assert exponents == [member.exponent for member in family]
