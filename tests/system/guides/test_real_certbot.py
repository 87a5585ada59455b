"""docs/certbot.md and docs/three-primes.md with real certbot. tests/certbot has the slow cases."""

import pytest
from certbot_host import CERTBOT_PYTHON, CertbotHost, read_leaf


@pytest.fixture
def host(folder, ordinary_key):
    with CertbotHost(folder, ordinary_key) as machine:
        yield machine


@pytest.mark.parametrize("version", CERTBOT_PYTHON)
def test_site_stays_on_three_primes_through_a_renewal(host, version):
    host.select_certbot(version)
    host.create_site("--webroot", "-w", host.folder, "--key-type", "ecdsa")
    host.assert_serves(host.live / "cert.pem")

    renewal_settings = host.renewal_file.read_text()
    host.shell(*host.blocks("certbot", guide="three-primes.md"))
    host.assert_on_three_primes()
    assert host.renewal_file.read_text() == renewal_settings
    first_certificate = read_leaf(host.current_pem)
    result = host.run_timer()
    assert (result.text, result.stderr) == ("", "")

    host.renew()
    host.assert_on_three_primes()
    assert read_leaf(host.current_pem) == first_certificate
    host.run_timer()
    host.assert_on_three_primes()
    assert read_leaf(host.current_pem) != first_certificate
    assert host.pebble.count_certificates() == 4
    assert host.daemon.status()["keys"] == 2

    host.shell(host.blocks("Going back to two", guide="three-primes.md")[0])
    assert not host.state.exists()
    host.assert_serves(host.live / "cert.pem")
