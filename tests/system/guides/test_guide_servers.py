"""docs/servers.md, command by command, with the real servers and their users."""

import contextlib
import imaplib
import shutil
import smtplib
import ssl
import urllib.request
from pathlib import Path

import pytest
from harness import accepts, run, wait_until
from machine import Machine, Service, mount_for, need, settings
from tls_client import connect, context


@pytest.fixture(params=["RSA", "P-256"])
def host(request, folder, keystore):
    key = keystore.ordinary() if request.param == "RSA" else keystore.elliptic()
    shutil.copy(key.key, folder / "privkey.pem")
    shutil.copy(key.crt, folder / "fullchain.pem")
    with Machine(folder, "servers.md") as machine:
        machine.tls = context(key.crt)
        machine.shell(*machine.blocks("Import the key"))
        yield machine


@contextlib.contextmanager
def forking(host, unit, port, instance=""):
    def command(key):
        return "\n".join(settings(unit, key)).replace("%i", instance)

    host.shell(command("ExecStartPre") + "\n" + command("ExecStart"))
    try:
        wait_until(lambda: accepts(port), unit)
        yield
    finally:
        host.shell(command("ExecStop"))
        wait_until(lambda: not accepts(port), f"the end of {unit}")


def fetch(host, port):
    with urllib.request.urlopen(f"https://localhost:{port}/", context=host.tls) as page:
        return page.read()


def test_apache(host):
    need("apache2")
    host.shell(host.blocks("Give a server access", guide="install.md")[0])
    host.shell(*host.blocks("Apache"))
    Path("/run/lock").mkdir()
    with forking(host, "apache2.service", 443):
        assert fetch(host, 443)
    assert host.daemon.status()["signs"] > 0
    other = host.daemon.cli("check", "--user", "www-data", "/etc/ssl/site.crt", check=False)
    assert other.returncode == 1


def test_dovecot(host):
    need("dovecot")
    host.mount_socket_in_chroot("Dovecot")
    config_2_4, config_2_3 = host.blocks("Dovecot")
    is_2_3 = run("dovecot", "--version").text.startswith("2.3")
    host.shell(config_2_3 if is_2_3 else config_2_4)
    Path("/etc/dovecot/conf.d/99-log.conf").write_text("log_path = /var/log/dovecot.log\n")
    host.add(Service(host.folder, "dovecot.service", 993)).start()
    with imaplib.IMAP4_SSL("localhost", ssl_context=host.tls) as client:
        assert client.noop()[0] == "OK"

    run("umount", "/run/dovecot/login/run/batchrsa")
    with pytest.raises(ssl.SSLError):
        connect(993, host.tls)
    log = Path("/var/log/dovecot.log")
    wait_until(lambda: "chroot hides" in log.read_text(), "the cause in the log", 10)


def test_postfix(host):
    need("postfix")
    host.mount_socket_in_chroot("Postfix on Debian 12")
    (recipe,) = host.blocks("Postfix")
    host.shell("postconf myhostname=mail.localhost\n" + recipe)
    shutil.copy("/lib/systemd/system/postfix@.service", "/lib/systemd/system/postfix@-.service")
    mount_for("postfix@-.service")
    with (
        forking(host, "postfix@-.service", 25, "-"),
        smtplib.SMTP("localhost", 25, "test") as client,
    ):
        client.starttls(context=host.tls)
        assert client.noop()[0] == 250
    assert host.daemon.status()["signs"] > 0


def test_node(host):
    script = host.folder / "home/start"
    script.parent.mkdir()
    shutil.chown(script.parent, "nobody")
    script.write_text(host.blocks("Node")[0].replace("\nnode ", "\nexec node "))
    unit = f"User=nobody\nSupplementaryGroups=batchrsa\nExecStart=env -C {script.parent} sh start"
    Path("/lib/systemd/system/node.service").write_text(unit)
    host.add(Service(host.folder, "node.service", 8443)).start()
    assert fetch(host, 8443) == b"hello"
