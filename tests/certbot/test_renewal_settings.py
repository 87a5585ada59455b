"""batchrsa three-primes with the settings and commands of real certbot."""

import pytest
from certbot_host import LETSENCRYPT, SELECTED_VERSIONS, SITE_NAME, read_leaf
from cryptography import x509
from harness import free_port

ENROLL = f"batchrsa three-primes {LETSENCRYPT}/live/{SITE_NAME}"


@pytest.mark.parametrize("version", SELECTED_VERSIONS)
def test_manual_authenticator_runs_between_the_hooks(host, version):
    log = host.folder / "hooks.log"
    host.select_certbot(version)
    host.create_site(
        *("--manual", "--preferred-challenges", "dns", "--key-type", "ecdsa", "--must-staple"),
        *("--manual-auth-hook", f"echo \"auth, $CERTBOT_DOMAIN\" '#1' >>{log}"),
        *("--pre-hook", f"echo pre, 1 >>{log} ; true"),
        *("--post-hook", f"echo post $RENEWED_DOMAINS >>{log}\ntrue"),
    )
    for phase in ("pre", "post"):
        hook = LETSENCRYPT / f"renewal-hooks/{phase}/log"
        hook.write_text(f"#!/bin/sh\necho {phase} directory >>{log}\n")
        hook.chmod(0o755)
    log.write_text("")
    # The server must come from the renewal file. The host's network namespace has only loopback.
    (LETSENCRYPT / "cli.ini").unlink()

    host.shell(f"{ENROLL} --bits 4096")
    host.assert_on_three_primes("(4096 bit, 4 primes)")
    assert log.read_text().splitlines() == [
        *("pre directory", "pre, 1", f"auth, {SITE_NAME} #1"),
        *("post directory", f"post {SITE_NAME}"),
    ]


def test_added_name_is_served_at_once_and_then_on_three_primes(host):
    host.select_certbot("latest")
    options = ("--standalone", "--http-01-port", free_port(), "--http-01-address", "127.0.0.1")
    host.create_site(*options)
    host.shell(ENROLL)
    names = [SITE_NAME, f"www.{SITE_NAME}"]
    host.run_certbot("certonly", *options, "--expand", "-d", ",".join(names))
    host.assert_serves(host.live / "cert.pem")

    host.run_timer()
    host.assert_on_three_primes()
    extensions = x509.load_der_x509_certificate(read_leaf(host.current_pem)).extensions
    alternative_names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert sorted(alternative_names.get_values_for_type(x509.DNSName)) == names


@pytest.mark.parametrize("version", SELECTED_VERSIONS)
def test_revocation_and_no_reuse_key(host, version):
    host.select_certbot(version)
    host.create_site()
    host.shell(ENROLL)
    leaked_certificate = read_leaf(host.current_pem)
    host.shell(*host.blocks("If the key has leaked", guide="three-primes.md"))
    host.assert_on_three_primes()
    assert read_leaf(host.current_pem) != leaked_certificate

    host.renew("--no-reuse-key")
    host.assert_serves(host.live / "cert.pem")
    host.run_timer()
    assert not host.state.exists()

    host.shell(ENROLL)
    host.run_timer()
    host.assert_on_three_primes()
