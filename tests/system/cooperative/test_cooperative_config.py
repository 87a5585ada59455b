"""What `nginx -t` says of mistakes in the directives for cooperating clients."""

import re

import pytest
from authority import Authority
from cooperating import (
    AIDED,
    LOAD_MODULE,
    PUZZLES_ON,
    SIBLINGS,
    VECTOR_OID,
    one_certificate,
    vector,
)
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding
from harness import BATCHRSA, free_port, run
from messages import assert_reported
from nginx import Nginx, batching, certificate, server

pytest_plugins = ["nginx_fixtures", "cooperative_fixtures"]


@pytest.fixture
def refusal(folder):
    def check(members, *lines, **how):
        ours = batching(folder / "absent.sock", members) if members else ""
        site = server(free_port(), ours, *lines)
        result = Nginx(folder, main=LOAD_MODULE, http=site, **how).test_config(check=False)
        assert result.returncode == 1
        (message,) = (line for line in result.stderr.splitlines() if "[emerg]" in line)
        return message

    return check


def test_mistakes_in_a_family(refusal, keystore, family, small_family, folder):
    first = [family[0]]
    message = refusal(first, one_certificate(small_family))
    assert_reported(message, f'"{small_family.public}/e11.ref"', "outside")
    assert_reported(refusal([*first, small_family[0]], SIBLINGS), '"ssl_certificate"', "outside")
    assert f"{folder}/*.ref" in refusal(first, f"batchrsa_one_certificate {folder}/*.ref;")
    assert_reported(refusal(first, SIBLINGS), "one key", "family")
    unlisted = keystore.family(count=2, min_exponent=2000)
    assert "no client accepts" in refusal([unlisted[0]], one_certificate(unlisted))


def test_mistakes_in_client_aided_keys(refusal, family, aided, folder):
    def named(crt, key):
        return refusal(family, AIDED, f'batchrsa_client_aided_certificate "{crt}" "{key}";')

    assert "no valid vector" in refusal(family, AIDED)
    assert "no valid vector" in refusal([Authority(folder).issue_member(aided[0])], AIDED)
    assert "no valid vector" in named(family[0].crt, family[0].ref)
    for wrong_key in family[0].ref, aided[0].key:
        assert_reported(named(aided[0].crt, wrong_key), wrong_key, "key reference", aided[0].crt)
    assert "cannot load certificate" in named(folder / "absent.crt", aided[0].ref)


@pytest.mark.parametrize(("bits", "fits"), [(3072, True), (4096, False)])
def test_the_size_of_a_client_aided_key(folder, bits, fits):
    issued = Authority(folder).sign(
        x509.Name.from_rfc4514_string("CN=localhost"),
        rsa.RSAPublicNumbers(65537, 2**bits - 1).public_key(),
        x509.UnrecognizedExtension(x509.ObjectIdentifier(VECTOR_OID), vector(5, 6, 7, 8)),
    )
    crt, ref = folder / "large.crt", folder / "large.ref"
    crt.write_bytes(issued.public_bytes(Encoding.PEM))
    ref.write_bytes(run(BATCHRSA, "keyref", crt).stdout)
    site = server(free_port(), "batchrsa on;", certificate(crt, ref), AIDED, PUZZLES_ON)
    result = Nginx(folder, main=LOAD_MODULE, http=site).test_config(check=False)
    assert (result.returncode == 0, "is too large" in result.stderr) == (fits, not fits)


def test_a_server_that_cannot_require_puzzles_is_named(folder):
    def complaints(*lines):
        by_name = certificate("$ssl_server_name.crt", "$ssl_server_name.ref")
        http = "batchrsa_puzzles require;" + server(free_port(), by_name, *lines)
        return Nginx(folder, main=LOAD_MODULE, http=http).test_config().stderr

    assert re.search(r"\[warn\].* get round .*nginx.conf:\d+", complaints("batchrsa on;"))
    assert "[warn]" not in complaints("batchrsa on; batchrsa_puzzles off;")
    assert "[warn]" not in complaints()


def test_other_mistakes(refusal, family, ordinary_key):
    real = certificate(ordinary_key.crt, ordinary_key.key)
    assert 'need "batchrsa on"' in refusal([], real, PUZZLES_ON)
    assert "needs ngx_http_batchrsa_module.so" in refusal([], real, PUZZLES_ON, module=False)
    assert "between 1 and 32" in refusal(family, "batchrsa_puzzle_max_bits 33;")
    assert "never be reached" in refusal(family, "batchrsa_max_waiting 4; batchrsa_overload 5;")
