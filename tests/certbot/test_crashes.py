"""batchrsa three-primes, killed at each step."""

import re

import pytest
from certbot_host import EXHAUSTIVE, SELECTED_VERSIONS, CertbotHost, assert_key_matches, read_leaf
from crash_points import iterate_crashes
from harness import run

# For real certbot: once a certificate is issued, and while live/ is switched.
CRITICAL_CALLS = re.compile(r'^unlink.*post-hook-pending|\.batchrsa", AT_FDCWD.*RENAME_EXCHANGE')
# In a scratch directory, these repeat for the certificate files what is done for privkey.pem.
REPEATED_CALLS = re.compile(r"(/request|\.batchrsa)/(cert|chain|fullchain)\.pem")
# The migration ends with this call. The calls after it are those of an enrollment.
MARKER_DELETION = f'unlink("{CertbotHost.state}/key")'

CASES = [("enroll", version) for version in (SELECTED_VERSIONS if EXHAUSTIVE else ["stub"])]
CASES += [("migrate", version) for version in ("stub", *SELECTED_VERSIONS)]


def select_crash_point(version):
    if EXHAUSTIVE:
        return lambda line: True
    if version == "stub":
        return lambda line: not REPEATED_CALLS.search(line)
    return CRITICAL_CALLS.search


@pytest.mark.parametrize(("operation", "version"), CASES)
def test_no_crash_leaves_a_mismatched_pair(host, operation, version):
    host.select_certbot("debian")
    host.create_site()
    if operation == "migrate":
        host.enroll_with_release()
    host.select_certbot(version)
    (host.live / "backup").mkdir()
    live_files = set(host.live.parent.rglob("*"))
    command = ("batchrsa", "three-primes", host.live if operation == "enroll" else "--due")

    crash_count = 0
    for line in iterate_crashes(host, command, select_crash_point(version)):
        print(line)
        crash_count += 1
        host.assert_live_is_consistent()
        if host.current_pem.exists():
            assert_key_matches(host.current_pem, host.current_pem)
        host.get_served_certificate()
        host.daemon.cli("reload", "--no-grace")
        host.reloading("nginx -s reload")
        assert host.get_served_certificate() == read_leaf(host.site_file)

        if host.state.exists():
            host.run_timer()
        else:
            run(*command, env=host.env)
        host.assert_on_three_primes()
        assert set(host.live.parent.rglob("*")) == live_files
        if MARKER_DELETION in line and not EXHAUSTIVE:
            break
    assert crash_count >= (15 if version == "stub" else 4)
