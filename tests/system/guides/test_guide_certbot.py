"""docs/certbot.md, command by command, with real nginx. certbot's part is played here."""

import itertools
import shutil
from pathlib import Path

import pytest
from authority import Authority
from certbot_host import install_release_scripts
from crash_points import iterate_crashes
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from machine import KEYS, NGINX_CONF, Machine, settings
from nginx import certificate, server
from php import Php
from rsa_tools import load_private
from tls_client import Load, connect, context

# The second's key files start like the first's.
SITES = ("example.com", "example.com-0001")
P521_SITE = "p521.example"


class Site(Machine):
    """A host with three certificates from certbot, which nginx serves from certbot's files."""

    def __init__(self, folder, keystore):
        super().__init__(folder, "certbot.md")
        self.authority = Authority(folder)
        self.letsencrypt = Path("/etc/letsencrypt")
        self.hook = self.letsencrypt / "renewal-hooks/deploy/batchrsa"
        self.serials = {}
        self._keys = (keystore.ordinary(name=f"site{n}").key for n in itertools.count())
        self._versions = itertools.count(1)

    def prepare(self):
        self.hook.parent.mkdir(parents=True)
        for name in SITES:
            self.issue(name)
        self.issue(P521_SITE, ec.generate_private_key(ec.SECP521R1()))
        self.lines = {name: self.certbots_lines(name) for name in self.serials}
        self.configure()

    def live(self, name):
        return self.letsencrypt / "live" / name

    def file(self, name):
        return Path(f"/etc/batchrsa/sites/{name}.pem")

    def certbots_lines(self, name):
        return certificate(self.live(name) / "fullchain.pem", self.live(name) / "privkey.pem")

    def configure(self):
        blocks = [server(443, f"server_name {n};", text) for n, text in self.lines.items()]
        self.nginx.configure(sites="".join(blocks))

    def issue(self, name, key=None):
        """On a new RSA key, unless it is given one."""
        if key:
            issued = self.authority.issue_ecdsa(name, key)
        else:
            key = next(self._keys)
            issued = self.authority.issue(load_private(key).public_key(), key, name)
        self.serials[name] = issued.certificate.serial_number
        version = next(self._versions)
        for top in ("archive", "live"):
            (self.letsencrypt / top).mkdir(0o700, exist_ok=True)
            (self.letsencrypt / top / name).mkdir(exist_ok=True)
        (self.letsencrypt / "live/README").write_text("This folder has your keys.\n")
        for stem, source in (("privkey", issued.ref), ("fullchain", issued.crt)):
            archived = f"archive/{name}/{stem}{version}.pem"
            shutil.copy(source, self.letsencrypt / archived)
            link = self.live(name) / f"{stem}.pem"
            link.unlink(missing_ok=True)
            link.symlink_to(f"../../{archived}")

    def renewed(self, name):
        """The environment in which certbot runs a deploy hook."""
        return {"RENEWED_LINEAGE": self.live(name), "RENEWED_DOMAINS": name}

    def served(self, name):
        with connect(443, context(self.authority.crt), name) as connection:
            der = connection.getpeercert(binary_form=True)
        return x509.load_der_x509_certificate(der).serial_number

    def load(self):
        return Load(443, [context(self.authority.crt)], SITES[:1])

    def set_up(self):
        prepare, reload = self.blocks("Set up")
        (lines,) = self.blocks("Set up", "nginx")
        self.give_nginx_access()
        self.shell(prepare)
        self.lines |= {name: lines.replace("example.com", name) for name in SITES}
        self.configure()
        self.reloading(reload)
        (self.timer_command,) = settings("batchrsa-certbot.service", "ExecStart")

    def assert_would_start(self):
        self.nginx.test_config()
        self.daemon.cli("reload", "--no-grace")
        self.daemon.cli("check", *map(self.file, SITES))


@pytest.fixture
def stock(folder, keystore):
    with Site(folder, keystore) as host:
        yield host


@pytest.fixture
def site(stock):
    stock.nginx.start()
    stock.set_up()
    return stock


def snapshot(folder):
    found = (path for path in folder.rglob("*.pem") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid) for path in found}


def test_the_whole_guide_under_load(stock):
    site = stock
    php = Php(site)
    site.nginx.start()
    originals = snapshot(site.letsencrypt)
    with site.load() as load:
        site.set_up()
        assert snapshot(site.letsencrypt) == originals
        assert not site.file(P521_SITE).exists()
        assert b"PRIVATE" not in site.file(SITES[0]).read_bytes()
        assert php.can(site.file(SITES[0])) == set()
        for _ in range(2):
            site.issue(SITES[0])
            site.reloading(str(site.hook), site.renewed(SITES[0]))
            assert {other: site.served(other) for other in site.serials} == site.serials
            load.sample(4)
        kept = set(KEYS.glob("*.key"))
        assert len(kept) == 3
        site.reloading(*site.blocks("When the hook did not run"))
        assert set(KEYS.glob("*.key")) == kept
        site.assert_would_start()
        assert site.daemon.status()["signs"] >= 8

        site.lines[SITES[0]] = site.certbots_lines(SITES[0])
        site.configure()
        site.reloading(*site.blocks("A certbot site", guide="going-back.md"))
        load.sample(4)
    assert site.daemon.status()["keys"] == 1
    site.daemon.restart()
    site.nginx.restart()
    assert {name: site.served(name) for name in site.serials} == site.serials


def test_hook_can_be_killed_at_any_step(site):
    name = SITES[0]
    site.issue(name)
    site.reloading(str(site.hook), site.renewed(name))
    site.issue(name)
    crash_count = 0
    for line in iterate_crashes(site, ("batchrsa", "certbot-hook", site.live(name))):
        print(line)
        crash_count += 1
        site.served(name)
        site.assert_would_start()
        site.shell(site.timer_command)
        site.nginx.wait_for(lambda: site.served(name) == site.serials[name], "the new certificate")
        assert len(list(KEYS.glob("*.key"))) == 3
    assert crash_count > 10


def test_a_failed_hook_leaves_the_site_as_it_was(site):
    name = SITES[0]
    before = site.file(name).read_bytes()

    def fails_with(message):
        result = site.shell(str(site.hook), site.renewed(name), check=False)
        assert result.returncode == 1
        assert message in result.stderr
        assert site.file(name).read_bytes() == before

    site.issue(name)
    site.daemon.stop()
    fails_with("no daemon")
    site.daemon.start()

    chain = site.live(name) / "fullchain.pem"
    good_chain = chain.read_bytes()
    chain.write_bytes((site.live(SITES[1]) / "fullchain.pem").read_bytes())
    fails_with("privkey.pem does not match")
    chain.write_bytes(good_chain + good_chain[:300])
    fails_with("nginx rejects the new certificate")
    site.assert_would_start()

    chain.write_bytes(good_chain)
    site.nginx.configure(broken="no_such_directive;")
    result = site.shell(str(site.hook), site.renewed(name), check=False)
    assert "config is invalid" in result.stderr
    site.nginx.reload(broken="")
    site.nginx.wait_for_old_workers()
    assert site.served(name) == site.serials[name]


def test_timer_catches_up_on_what_the_hook_missed(site):
    site.issue("mail.example")
    workers = site.nginx.workers()
    assert site.shell(site.timer_command).text == ""
    assert site.nginx.workers() == workers

    # The first site's renewal is broken. The second's is switched, but nginx is not told.
    for name in SITES:
        site.issue(name)
    key = site.live(SITES[0]) / "privkey.pem"
    good_key = key.read_bytes()
    key.write_bytes(b"")
    site.program("nginx", '[ "$1" != -s ] && exec /usr/sbin/nginx "$@"')
    result = site.shell(site.timer_command, check=False)
    assert result.returncode == 1
    assert f"{SITES[0]}: site unchanged" in result.stderr
    assert f"{SITES[1]}: site file updated" in result.stderr
    assert all(site.served(name) != site.serials[name] for name in SITES)

    (site.folder / "bin/nginx").unlink()
    key.write_bytes(good_key)
    site.reloading(site.timer_command)
    assert all(site.served(name) == site.serials[name] for name in SITES)
    assert not site.file("mail.example").exists()
    assert site.shell(site.timer_command).text == ""


def renew_site(site, name, count):
    for _ in range(count):
        site.issue(name, ec.generate_private_key(ec.SECP256R1()))
        site.reloading(str(site.hook), site.renewed(name))


def test_hook_deletes_only_its_own_unreferenced_keys(site, ordinary_key):
    name = SITES[0]
    shutil.copy(site.file(name), "/etc/batchrsa/sites/copy.pem")
    site.shell(f"mkdir dkim; cp {ordinary_key.key} dkim/{name}.key")
    # The hook cannot see this reference, so only the key's origin protects it.
    site.shell(f"batchrsa import --refs-dir dkim dkim/{name}.key")
    protected_keys = set(KEYS.glob("*.key"))
    renew_site(site, name, 3)
    assert set(KEYS.glob("*.key")) > protected_keys
    assert len(list(KEYS.glob("*.key"))) == len(protected_keys) + 2

    Path("/etc/batchrsa/sites/copy.pem").unlink()
    renew_site(site, name, 1)
    assert len(list(KEYS.glob("*.key"))) == len(protected_keys) + 1
    site.daemon.cli("reload", "--no-grace")
    site.daemon.cli("check", site.folder / f"dkim/{name}.ref")


def test_malformed_reference_prevents_deletion(site):
    name = SITES[0]
    Path("/etc/batchrsa/sites/copy.pem").write_bytes(site.file(name).read_bytes()[:100])
    keys = set(KEYS.glob("*.key"))
    for _ in range(2):
        site.issue(name)
        result = site.shell(str(site.hook), site.renewed(name), check=False)
    assert result.returncode == 1
    assert "copy.pem" in result.stderr
    assert set(KEYS.glob("*.key")) > keys
    site.assert_would_start()


@pytest.mark.parametrize("release", ["bc7dd00", "abe2cfc"])
def test_interrupted_run_of_a_release_is_resumed(site, release):
    name = SITES[0]
    install_release_scripts(release, site.folder / release)
    site.shell(
        "usermod -aG batchrsa www-data; rm -r /etc/batchrsa/sites /etc/batchrsa/keys/.*.hook"
    )
    old_hook = f"{release}/certbot-deploy-hook"
    site.shell(f"{old_hook} {site.live(name)} {site.live(SITES[1])}")
    site.issue(name)
    site.program("nginx", '[ "$1" != -s ] && exec /usr/sbin/nginx "$@"; kill -KILL $PPID')
    assert site.shell(f"{old_hook} {site.live(name)}", check=False).returncode != 0
    (site.folder / "bin/nginx").unlink()
    site_files = snapshot(site.file(name).parent)
    keys = set(KEYS.glob("*.key"))
    assert site.served(name) != site.serials[name]

    site.reloading(site.timer_command)
    assert site.served(name) == site.serials[name]
    assert not Path("/etc/batchrsa/sites/.work").exists()
    assert snapshot(site.file(name).parent).items() <= site_files.items()
    assert site.shell(site.timer_command).text == ""
    renew_site(site, name, 3)
    assert set(KEYS.glob("*.key")) > keys, "nothing records who imported these keys"


def test_cron_job_follows_each_site_to_its_own_directory(site):
    name = SITES[0]
    Path("/etc/cron.d").mkdir(exist_ok=True)
    site.shell(*site.blocks("Without systemd"))
    cron_job = Path("/etc/cron.d/batchrsa-certbot").read_text().split(" root ")[1]
    directory = site.folder / "other client" / name
    directory.mkdir(parents=True)
    for command in (f"{site.hook} 'other client/{name}/'", cron_job):
        issued = site.authority.issue_ecdsa(name)
        shutil.copy(issued.crt, directory / "fullchain.pem")
        shutil.copy(issued.ref, directory / "privkey.pem")
        site.reloading(command)
        assert site.served(name) == issued.certificate.serial_number


def test_timer_runs_no_hook_that_another_user_can_write(site):
    name = SITES[0]
    marker = site.folder / "hook-ran"
    site.program("certbot", "exit 1")
    site.shell(f"""mkdir -p home/acme/live home/acme/renewal home/acme/batchrsa/{name}
        cp -rL {site.live(name)} home/acme/live
        printf '[renewalparams]\\npost_hook = touch {marker}\\n' >home/acme/renewal/{name}.conf
        touch home/acme/batchrsa/{name}/post-hook-pending""")
    site.reloading(f"{site.hook} home/acme/live/{name}")
    for change, path in (
        ("chown nobody", "home/acme"),
        ("chown nobody", "home"),
        ("chmod 775", "home"),
        ("chmod 1777", "home/acme"),
    ):
        site.shell(f"{change} {path}")
        result = site.shell(site.timer_command, check=False)
        assert not marker.exists()
        assert result.returncode == 1
        assert f"{site.folder / path} " in result.stderr
        site.shell(f"chown root {path}; chmod 755 {path}")
    site.shell(site.timer_command, check=False)
    assert marker.exists()


def test_other_certificates_and_changes_of_key_type(site):
    keys = set(KEYS.glob("*.key"))
    site.issue("mail.example")
    site.shell(str(site.hook), site.renewed("mail.example"))
    assert set(KEYS.glob("*.key")) == keys

    name = SITES[0]
    for key, is_in_daemon in (
        (ec.generate_private_key(ec.SECP256R1()), True),
        (ec.generate_private_key(ec.SECP521R1()), False),
        (ec.generate_private_key(ec.SECP384R1()), True),
        (ed25519.Ed25519PrivateKey.generate(), True),
        (None, True),
    ):
        site.issue(name, key)
        site.reloading(str(site.hook), site.renewed(name))
        signs = site.daemon.status()["signs"]
        assert site.served(name) == site.serials[name]
        assert site.daemon.status()["signs"] - signs == is_in_daemon
        for path in site.file(name).parent.glob(f"{name}.p*"):
            assert path.stat().st_mode & 0o777 == (
                0o600 if "PRIVATE" in path.read_text() else 0o644
            )
    assert len(list(KEYS.glob("*.key"))) == 3


def test_a_site_file_with_a_real_ecdsa_key_goes_on(site):
    """The first release's hook wrote these, when a site changed from RSA to ECDSA."""
    name = SITES[0]
    site.issue(name, ec.generate_private_key(ec.SECP256R1()))
    site.reloading(f"""cd /etc/batchrsa/sites; umask 077; mv {name}.pem {name}.previous
        cat {site.live(name)}/privkey.pem {site.live(name)}/fullchain.pem >{name}.pem
        nginx -s reload""")
    assert site.shell(site.timer_command).text == ""
    assert site.served(name) == site.serials[name]
    site.daemon.cli("keys")

    site.reloading(f"{site.hook} {site.live(name)}")
    assert "PRIVATE" not in site.file(name).read_text()
    assert site.file(name).with_suffix(".previous").stat().st_mode & 0o777 == 0o600
    assert site.served(name) == site.serials[name]
    site.assert_would_start()


def test_many_sites_share_each_step_and_a_bad_one_fails_alone(site):
    names = [f"site{number}.example" for number in range(6)]
    for name in names:
        site.issue(name, ec.generate_private_key(ec.SECP256R1()))
        site.lines[name] = "batchrsa on;" + certificate(site.file(name), site.file(name))
    command = " ".join(map(str, (site.hook, *map(site.live, names))))
    reloads = site.daemon.status()["reloads"]
    site.shell(command)
    assert site.daemon.status()["reloads"] == reloads + 1
    site.configure()
    site.reloading("nginx -s reload")

    old = dict(site.serials)
    for name in names:
        site.issue(name, ec.generate_private_key(ec.SECP256R1()))
    (site.live(names[1]) / "privkey.pem").write_text("cut short")
    chain = site.live(names[4]) / "fullchain.pem"
    chain.write_bytes(chain.read_bytes() + chain.read_bytes()[:300])
    result = site.reloading(f"! {command}")
    assert f"{names[4]}: site unchanged: nginx rejects" in result.stderr
    expected = site.serials | {name: old[name] for name in (names[1], names[4])}
    assert {name: site.served(name) for name in expected} == expected


def test_the_hook_checks_as_nginxs_workers_are(site):
    name = SITES[0]
    original = NGINX_CONF.read_text()
    settings_file = Path("/etc/default/batchrsa-certbot")

    def renews(directive):
        NGINX_CONF.write_text(original.replace("user www-data batchrsa;", directive))
        before = site.file(name).read_bytes()
        result = site.shell(str(site.hook), site.renewed(name), check=False)
        assert result.returncode == 0 or site.file(name).read_bytes() == before
        return result.returncode == 0

    site.issue(name)
    assert not renews("user www-data;")
    assert not renews("# user www-data batchrsa;\nuser www-data;")
    assert renews('# user nobody;\r\n\tuser  "www-data"\r\n batchrsa ; # the workers\r')

    Path("/etc/nginx/user.conf").write_text("user www-data batchrsa;")
    assert not renews("include user.conf;")
    settings_file.write_text("BATCHRSA_NGINX_GROUP=batchrsa\n")
    assert renews("include user.conf;")

    settings_file.unlink()
    site.shell("usermod -aG batchrsa www-data")
    assert renews("user www-data;")
    site.shell("gpasswd --delete www-data batchrsa")

    # A user of nginx's own may be a member of the group.
    site.shell("useradd --system --user-group --groups batchrsa web")
    settings_file.write_text("BATCHRSA_NGINX_USER=web\n")
    assert renews("user web;")


def test_the_hook_writes_a_lost_file_that_nginx_needs(site):
    site.file(SITES[0]).unlink()
    site.shell(f"{site.hook} {site.live(SITES[0])}")
    site.assert_would_start()


def test_a_section_for_another_service_leaves_nginx_its_keys(site, ordinary_key, family):
    name = SITES[0]
    shutil.copy(ordinary_key.key, "/etc/ssl/private/shop.key")
    with site.load() as load:
        site.shell("".join(site.blocks("Several services", guide="install.md")))
        family.copy(site.folder / "issuer")
        site.shell("useradd --system token-service")
        site.shell(*site.blocks("With the packaged service", guide="tokens.md"))
        site.issue(name)
        site.reloading(str(site.hook), site.renewed(name))
        load.sample()
    assert site.served(name) == site.serials[name]
    assert not any(site.daemon.status()["errors"].values()), "a renewal would fire an alert"

    def may(user, ref):
        result = site.daemon.cli("check", "--user", user, "--group", "batchrsa", ref, check=False)
        return result.returncode == 0

    refs = (site.file(name), "/etc/batchrsa/refs/shop.ref")
    assert [may("www-data", ref) for ref in refs] == [True, False]
    assert [may("haproxy", ref) for ref in refs] == [False, True]
    assert [may("token-service", ref) for ref in refs] == [False, False]

    # A new key that nginx could not sign with never gets to the site.
    site.issue(name)
    for change, message in (
        (r"/^\[family nginx]/a operations = decrypt", "no permission for www-data"),
        (r"/^\[family nginx]/,/^$/d", "no section covers this key"),
    ):
        site.shell(f"sed -i '{change}' /etc/batchrsa/batchrsad.conf")
        result = site.shell(str(site.hook), site.renewed(name), check=False)
        assert message in result.stderr
        assert "site unchanged" in result.stderr
