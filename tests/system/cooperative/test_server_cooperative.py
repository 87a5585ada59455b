"""The daemon's side of cooperating clients: sibling powers and client-aided RSA."""

import base64
import math
import os
import re
import shutil
import stat

import pytest
from cryptography import x509
from harness import BATCHRSA, ROOT, Daemon, Family, run
from messages import assert_reported
from rsa_tools import integers, load_private
from wire import Client, Key, ask, outcome

pytestmark = pytest.mark.sanitize

OID = re.search(r'AIDED_EXTENSION_OID "(.*)"', (ROOT / "proto/cooperative.h").read_text())[1]
# Whole batches only, so that every pass has the tree over the whole family.
WHOLE_BATCHES = ("--policy", "fixed", "--batch", "8", "--timeout", "1h")


def new_premaster():
    return b"\x03\x03" + os.urandom(46)


def power(key, number, exponent):
    return pow(int.from_bytes(number, "big"), exponent, key.modulus).to_bytes(key.size, "big")


def shares_in(signed):
    return integers(signed.extensions.get_extension_for_oid(x509.ObjectIdentifier(OID)).value.value)


# ---- Sibling powers ----


@pytest.fixture(scope="module")
def members(family):
    return [Key(member.key) for member in family]


def hinted_batch(members):
    secrets = [new_premaster() for _ in members]
    requests = []
    for key, sibling, secret in zip(members, reversed(members), secrets, strict=True):
        ciphertext = key.encrypt_pkcs1(secret)
        hint = power(key, ciphertext, sibling.exponent)
        requests.append(
            key.premaster(ciphertext, sibling_exponent=sibling.exponent, sibling_power=hint)
        )
    return secrets, requests


def outputs(daemon, requests):
    with Client(daemon.socket) as client:
        responses = client.call_all(requests)
    assert [outcome(response) for response in responses] == ["none"] * len(requests)
    return [response.output for response in responses]


def hint_counts(daemon):
    status = daemon.status()
    assert status["faults"] == 0
    return tuple(status["families"][0][name] for name in ("hinted_passes", "false_hint_passes"))


@pytest.mark.parametrize("tree", ["inversion-free", "delayed-division"])
def test_true_hints_are_used(start_daemon, family, members, tree):
    daemon = start_daemon("--cooperative", "--tree", tree, *WHOLE_BATCHES, keys=[family.private])
    secrets, requests = hinted_batch(members)
    assert outputs(daemon, requests) == secrets
    assert hint_counts(daemon) == (1, 0)

    zero = bytes(members[2].size)
    requests[2]["premaster"].update(ciphertext=zero, sibling_power=zero)
    assert outputs(daemon, requests)[3:] == secrets[3:]
    assert hint_counts(daemon) == (2, 0)


@pytest.mark.parametrize("lie", [b"\x00", b"\x01", b"\xff"], ids=["zero", "other", "too large"])
def test_a_false_hint_spoils_nothing_and_suspends_hints(start_daemon, family, members, lie):
    daemon = start_daemon("--cooperative", *WHOLE_BATCHES, keys=[family.private])
    secrets, honest = hinted_batch(members)
    lying = [{"premaster": dict(request["premaster"])} for request in honest]
    lying[3]["premaster"]["sibling_power"] = lie * members[3].size
    with Client(daemon.socket) as client:
        assert [response.output for response in client.call_all(lying)] == secrets
        assert [response.output for response in client.call_all(honest)] == secrets
    assert hint_counts(daemon) == (0, 1)
    assert "false sibling power" in daemon.log()


def test_a_batch_with_an_ordinary_or_mistaken_client_runs_without_hints(
    start_daemon, family, members
):
    daemon = start_daemon("--cooperative", *WHOLE_BATCHES, keys=[family.private])
    for change in ({"sibling_exponent": 0, "sibling_power": b""}, {"sibling_exponent": 3}):
        secrets, requests = hinted_batch(members)
        requests[4]["premaster"].update(change)
        assert outputs(daemon, requests) == secrets
    assert hint_counts(daemon) == (0, 0)


# ---- Client-aided RSA ----


def keygen(out, *options, **how):
    return run(BATCHRSA, "keygen", "--out", out, "--name", "localhost", *options, **how)


@pytest.fixture(scope="module")
def aided(module_folder):
    keygen(module_folder / "aided", "--client-aided", "--self-signed")
    return Family(module_folder / "aided")


@pytest.fixture(scope="module")
def key(aided):
    return Key(aided[0].key)


@pytest.fixture(scope="module")
def shares(aided):
    return shares_in(x509.load_pem_x509_certificate(aided[0].crt.read_bytes()))


@pytest.fixture(scope="module")
def helped(key, shares):
    """A premaster, its ciphertext and the ciphertext's powers."""
    secret = new_premaster()
    ciphertext = key.encrypt_pkcs1(secret)
    return secret, ciphertext, [power(key, ciphertext, share) for share in shares]


@pytest.fixture(scope="module")
def aided_daemon(module_folder, aided, family):
    keys = [aided.private, family.private]
    with Daemon(module_folder, "--cooperative", keys=keys, name="aided") as daemon:
        yield daemon


def aided_request(key, ciphertext, powers):
    return key.premaster(ciphertext, aided_powers=b"".join(powers))


def test_keygen_makes_a_sound_split(aided, shares):
    path = aided.private / "e65537.split"
    assert sorted(aided.private.iterdir()) == [aided[0].key, path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    version, *numbers = integers(base64.b64decode("".join(path.read_text().splitlines()[1:-1])))
    f, g = numbers[4:8], numbers[8:]
    assert (version, numbers[:4]) == (1, shares)
    assert shares_in(x509.load_pem_x509_csr(aided[0].csr.read_bytes())) == shares

    private = load_private(aided[0].key).private_numbers()
    p, q = sorted([private.p, private.q])
    assert math.gcd(p - 1, q - 1) == 2
    assert all(share.bit_length() >= 2044 for share in shares)
    assert len(set(f + g)) == 8
    assert all(factor % 2 == 1 and 2**32 < factor < 2**64 for factor in f + g)
    for factors, prime in ((f, p), (g, q)):
        total = sum(factor * share for factor, share in zip(factors, shares, strict=True))
        assert (total - private.d) % (prime - 1) == 0


def test_a_client_aided_key_keeps_its_modulus_to_itself(aided, folder):
    for options in (
        ("--client-aided", "--count", "2"),
        ("--client-aided", "--primes", "3"),
        ("--client-aided", "--from", aided[0].key),
        ("--from", aided[0].key),
    ):
        result = keygen(folder / "new", *options, check=False)
        assert result.returncode != 0
        assert "modulus" in result.stderr
    assert not (folder / "new").exists()


def test_a_new_request_keeps_the_shares(aided, aided_daemon, shares, folder):
    copy = aided.copy(folder / "copy")
    copy[0].csr.unlink()
    csr = copy[0].csr
    for name in ("from-the-key.example", "through-the-daemon.example"):
        aided_daemon.cli("csr", copy.folder, "--name", name)
        request = x509.load_pem_x509_csr(csr.read_bytes())
        assert (request.subject.rfc4514_string(), shares_in(request)) == (f"CN={name}", shares)
        shutil.rmtree(copy.private, ignore_errors=True)


@pytest.mark.parametrize("kernel", ["auto", "gmp"])
def test_aided_and_ordinary_requests_together(start_daemon, aided, key, helped, kernel):
    daemon = start_daemon("--cooperative", "--kernel", kernel, keys=[aided.private])
    secret, ciphertext, powers = helped
    requests = [aided_request(key, ciphertext, powers), key.premaster(ciphertext)] * 9
    assert outputs(daemon, requests) == [secret] * 18
    assert "skipped" not in daemon.log()


def test_wrong_powers_fail_as_bad_padding_does(aided_daemon, key, helped):
    secret, ciphertext, powers = helped
    negated = (key.modulus - int.from_bytes(powers[0], "big")).to_bytes(key.size, "big")
    vectors = [
        [negated, *powers[1:]],
        [*powers[:3], bytes(key.size)],
        [*powers[:3], b"\xff" * key.size],
        powers[::-1],
    ]
    right = aided_request(key, ciphertext, powers)
    wrong = [aided_request(key, ciphertext, vector) for vector in vectors]
    answers = outputs(aided_daemon, [request for each in wrong for request in (each, right)])
    assert answers[1::2] == [secret] * 4
    assert len({secret, *answers[::2]}) == 5
    assert all(len(answer) == 48 and answer[:2] == b"\x03\x03" for answer in answers)
    assert outputs(aided_daemon, wrong) == answers[::2]
    assert aided_daemon.status()["faults"] == 0


def test_wrong_powers_do_not_show_whether_the_padding_is_bad(aided_daemon, key, shares):
    ciphertext = power(key, b"no padding at all", key.exponent)
    powers = [power(key, ciphertext, share) for share in shares]
    ordinary, right, wrong = outputs(
        aided_daemon,
        [
            key.premaster(ciphertext),
            aided_request(key, ciphertext, powers),
            aided_request(key, ciphertext, powers[::-1]),
        ],
    )
    assert ordinary == right != wrong


def test_malformed_help_is_refused(aided_daemon, key, helped, members):
    _, ciphertext, powers = helped
    other = members[1]
    hint = {"sibling_exponent": members[6].exponent, "sibling_power": bytes(other.size)}
    for request, error in (
        (aided_request(key, ciphertext, powers[:3]), "wrong_length"),
        (aided_request(key, ciphertext, [*powers, b"\x00"]), "wrong_length"),
        (aided_request(key, b"\xff" * key.size, powers), "out_of_range"),
        (aided_request(other, bytes(other.size), powers), "unsupported"),
        (key.premaster(ciphertext, aided_powers=b"".join(powers), **hint), "invalid_argument"),
        (other.premaster(bytes(other.size), sibling_power=bytes(other.size)), "invalid_argument"),
        (other.premaster(bytes(other.size), sibling_exponent=7), "wrong_length"),
    ):
        assert ask(aided_daemon, request) == error


def test_it_is_off_until_the_setting_turns_it_on(start_daemon, aided, key, helped):
    secret, ciphertext, powers = helped
    request = aided_request(key, ciphertext, powers)
    hinted = key.premaster(ciphertext, sibling_exponent=3, sibling_power=ciphertext)
    daemon = start_daemon(keys=[aided.private])
    assert (ask(daemon, request), ask(daemon, hinted)) == ("unsupported", "unsupported")
    assert_reported(daemon.log(), "split", "setting cooperative")

    daemon.config_path.write_text("cooperative = yes\n")
    daemon.cli("reload")
    assert outputs(daemon, [request, hinted]) == [secret, secret]


def test_split_files_as_they_may_be_saved(start_daemon, aided, key, helped, folder):
    secret, ciphertext, powers = helped
    request = aided_request(key, ciphertext, powers)
    copy = aided.copy(folder / "copy")
    path = copy.private / "e65537.split"
    text = path.read_text()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    daemon = start_daemon("--cooperative", keys=[copy.private])
    assert outputs(daemon, [request]) == [secret]

    keygen(folder / "other", "--client-aided", "--bits", "512", "--allow-small-keys")
    for contents, cause in (
        ((folder / "other/private/e65537.split").read_text(), "belongs to another key"),
        (text[:900], "a damaged one"),
        ("", "not a split"),
    ):
        path.write_text(contents)
        result = daemon.cli("reload", check=False)
        assert result.returncode != 0
        assert re.search(f"e65537.split: .*{cause}.*stays in service", result.text + result.stderr)
        assert outputs(daemon, [request]) == [secret]
