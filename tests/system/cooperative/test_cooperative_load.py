"""What nginx asks of cooperating clients as its load rises, and whom it then refuses."""

import pytest
from authority import Authority
from cooperating import (
    AIDED,
    DECRYPT_ERROR,
    ECDHE_RSA_AES128_GCM,
    ONE_CERTIFICATE,
    PUZZLES_ON,
    AlertError,
    Client,
    aided_certificate,
    offer,
    one_certificate,
)
from messages import assert_reported, find_lines
from nginx import certificate
from tls_client import KINDS, context, visit

pytest_plugins = ["nginx_fixtures", "cooperative_fixtures"]

REFUSED = ("without a puzzle", "refused")


def test_puzzles_grow_with_the_load_and_fade(site, family):
    site.start(family, PUZZLES_ON, "batchrsa_overload 4; batchrsa_puzzle_max_bits 12;")
    for load, bits in (0, 0), (1, 3), (2, 6), (4, 12), (6, 12):
        site.set_load(load)
        assert site.terms(count=1) == {f"puzzles={bits}": 1}
    assert site.serves_ordinary_clients()
    assert Client(site.port).prepare().finish() is None
    report = site.loadgen("--max-puzzle-bits", 11)
    ((cause, count),) = report["errors"].items()
    assert count == 8
    assert_reported(cause, "puzzle", "cap")

    site.set_load(0)
    site.nginx.wait_for(lambda: site.asked().puzzle_bits == 0, "the load to fade")


def test_client_aided_only_under_overload(site, family, aided):
    lines = ("batchrsa_client_aided overload;", aided_certificate(aided), "batchrsa_max_waiting 8;")
    site.start([family[0]], one_certificate(family), *lines)
    site.set_load(3)
    assert site.terms(count=1) == {"one-certificate": 1}
    site.set_load(4)
    assert site.terms(count=1) == {"client-aided": 1}
    assert site.terms(modes="one-certificate", count=1) == {"one-certificate": 1}
    assert site.serves_ordinary_clients()


def test_aid_and_a_required_puzzle_together(site, family, aided):
    lines = "batchrsa_client_aided overload; batchrsa_puzzles require;"
    limits = "batchrsa_overload 2; batchrsa_puzzle_max_bits 8;"
    site.start([family[0]], one_certificate(family), aided_certificate(aided), lines, limits)
    assert site.terms(count=1) == {"one-certificate,puzzles=0": 1}
    site.set_load(2)
    assert site.terms() == {"client-aided,puzzles=8": 8}
    assert site.loadgen(modes="client-aided")["ok"] == 0


def test_a_full_worker_offers_ecdsa_in_place_of_the_aided_key(site, family, aided, folder):
    root = Authority(folder)
    ecdsa = root.issue_ecdsa()
    site.trusted = folder / "both.pem"
    site.trusted.write_bytes(root.crt.read_bytes() + aided[0].crt.read_bytes())
    lines = certificate(ecdsa.crt, ecdsa.ref), AIDED, aided_certificate(aided)
    site.start([family[0]], *lines, "batchrsa_max_waiting 2;")
    either = ("--cipher", "AES128-GCM-SHA256:ECDHE-ECDSA-AES128-GCM-SHA256")
    site.set_load(1)
    assert site.terms(*either, count=1) == {"client-aided": 1}

    site.set_load(2)
    assert site.terms(*either, count=1) == {"none": 1}
    with pytest.raises(AlertError):
        Client(site.port)


@pytest.mark.parametrize("early_data", ["off", "on"])
def test_a_required_puzzle_cannot_be_bypassed(site, family, folder, early_data):
    root = Authority(folder)
    ecdsa = root.issue_ecdsa()
    lines = "batchrsa_puzzles require; batchrsa_overload 2; batchrsa_puzzle_max_bits 8;"
    lines += f"ssl_early_data {early_data};"
    site.start([family[0]], certificate(ecdsa.crt, ecdsa.ref), one_certificate(family), lines)
    contexts = [context(family[0].crt, root.crt, kind=kind) for kind in KINDS]
    contexts.append(context(root.crt, kind="ecdhe", ciphers="ECDHE-ECDSA-AES128-GCM-SHA256"))
    site.set_load(1)
    sessions = [visit(site.port, tls).session for tls in contexts]

    site.set_load(2)
    before = site.requests()
    for tls, session in zip(contexts, sessions, strict=True):
        with pytest.raises(OSError, match="ALERT"):
            visit(site.port, tls)
        assert visit(site.port, tls, session=session).resumed
    for how in {"offered": offer(ONE_CERTIFICATE)}, {"cipher": ECDHE_RSA_AES128_GCM}:
        with pytest.raises(AlertError):
            Client(site.port, **how)
    assert site.loadgen("--tls-version", "1.3")["ok"] == 0
    assert site.requests() == before
    assert "[warn]" in site.nginx.log()
    assert_reported(site.nginx.log(), *REFUSED)

    assert site.terms() == {"one-certificate,puzzles=8": 8}
    assert site.requests() == before + 8


@pytest.mark.parametrize("puzzles", ["on", "require"])
def test_easy_terms_from_before_an_overload_leave_room_for_hard_ones(site, family, puzzles):
    limits = "batchrsa_overload 2; batchrsa_max_waiting 6; batchrsa_puzzle_max_bits 8;"
    site.start(family, f"batchrsa_puzzles {puzzles};", limits)
    ordinary = [Client(site.port, offered=None).prepare() for _ in range(2)]
    earlier = {}
    for load, bits in (0, 0), (1, 4), (2, 8):
        site.set_load(load)
        earlier[bits] = [Client(site.port).prepare() for _ in range(2)]
        assert {client.terms.puzzle_bits for client in earlier[bits]} == {bits}

    before, refused = site.requests(), DECRYPT_ERROR if puzzles == "require" else None
    steps = [
        (1, ordinary[0], None),
        (1, earlier[0][0], None),
        (2, ordinary[1], refused),
        (2, earlier[0][1], refused),
        (3, earlier[4][0], None),
        (4, earlier[4][1], refused),
        (5, earlier[8][0], None),
        (6, earlier[8][1], DECRYPT_ERROR),
    ]
    for load, client, outcome in steps:
        site.set_load(load)
        assert client.finish() == outcome, (load, client.terms)
    assert site.requests() - before == sum(outcome is None for _, _, outcome in steps)
    assert len(find_lines(site.nginx.log(), *REFUSED)) == (3 if refused else 0)
