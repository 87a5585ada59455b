"""Sites that abe2cfc's certbot-three-primes moved, with the key in certbot's lineage."""

from pathlib import Path

import pytest
from certbot_host import LETSENCRYPT, SELECTED_VERSIONS, describe_key, read_leaf


@pytest.fixture
def site(host):
    host.select_certbot("debian")
    host.create_site()
    return host


@pytest.mark.parametrize("version", SELECTED_VERSIONS)
def test_moved_site_is_migrated(site, version):
    site.enroll_with_release()
    assert describe_key(site.live / "privkey.pem") == "(2048 bit, 3 primes)"
    site.select_certbot(version)
    if version == "latest":
        assert site.run_certbot("certificates", check=False).returncode != 0
        assert site.renew(check=False).returncode != 0

    deployed = site.folder / "deployed"
    hook = LETSENCRYPT / "renewal-hooks/deploy/mail"
    hook.write_text(f'cat "$RENEWED_LINEAGE/cert.pem" >{deployed}')
    hook.chmod(0o755)
    (site.live / "combined.pem").write_text("the operator's file")
    site.shell(f"chgrp www-data {site.live}/privkey.pem; chmod 640 {site.live}/privkey.pem")
    old_key, old_directory = (site.live / "privkey.pem").stat(), site.live.stat()

    site.shell(*site.blocks("Sites with a three-prime key in `live/`", guide="three-primes.md"))
    site.assert_on_three_primes()
    assert read_leaf(deployed) == read_leaf(site.live / "cert.pem")
    assert (site.live / "combined.pem").read_text() == "the operator's file"
    new_key = (site.live / "privkey.pem").stat()
    assert (new_key.st_mode, new_key.st_gid) == (old_key.st_mode, old_key.st_gid)
    assert site.live.stat().st_ino == old_directory.st_ino
    assert f"{site.live}/privkey.pem" in site.run_certbot("certificates").text

    # The release's cron job and hook link keep working.
    site.renew()
    old_certificate = read_leaf(site.current_pem)
    site.shell(Path("/etc/cron.d/batchrsa-three-primes").read_text().split(" root ")[-1])
    site.assert_on_three_primes()
    assert read_leaf(site.current_pem) != old_certificate


def test_certbot_can_renew_after_a_migration_that_could_not_reach_the_ca(site):
    site.enroll_with_release()
    moved_certificate = read_leaf(site.live / "cert.pem")
    site.program("certbot", "exit 1")
    assert site.run_timer(check=False).returncode == 1
    site.assert_live_is_consistent()

    site.select_certbot("latest")
    site.renew()
    assert read_leaf(site.site_file) == moved_certificate
    site.run_timer()
    site.assert_on_three_primes()


def kill_in(method, condition="True"):
    """Returns Python code that kills the release's script and certbot after a storage method."""
    return f"""
import os
from certbot._internal.storage import RenewableCert
original = RenewableCert.{method}
def kill(self, *arguments):
    original(self, *arguments)
    if {condition}:
        os.kill(os.getppid(), 9)
        os.kill(os.getpid(), 9)
RenewableCert.{method} = kill
"""


@pytest.mark.parametrize(
    "prelude",
    [
        pytest.param(kill_in("_check_symlinks"), id="before_issuance"),
        pytest.param(kill_in("save_successor"), id="before_linking"),
        pytest.param(kill_in("_update_link_to", "arguments[0] == 'cert'"), id="while_linking"),
        pytest.param(kill_in("update_all_links_to"), id="before_hooks"),
    ],
)
def test_interrupted_rotation_of_the_release_is_repaired(site, prelude):
    site.select_certbot("debian", prelude)
    assert site.enroll_with_release(check=False).returncode == 1
    assert f"privkey = {site.state}/privkey.pem" in site.renewal_file.read_text()

    site.select_certbot("stub")
    site.run_timer()
    site.assert_on_three_primes()
    site.select_certbot("latest")
    archive = LETSENCRYPT / "archive" / site.live.name
    assert len(list(archive.glob("privkey*"))) == len(list(archive.glob("cert*")))
    assert f"{site.live}/privkey.pem" in site.run_certbot("certificates").text


def test_hook_link_repairs_a_rotation_that_certbot_completes(site):
    site.select_certbot("debian", kill_in("_check_symlinks"))
    assert site.enroll_with_release(check=False).returncode == 1
    site.select_certbot("debian")
    site.renew()
    site.assert_live_is_consistent()
    site.assert_serves(site.current_pem)
    assert "reuse_key" not in site.renewal_file.read_text()
