"""Clients that break their terms, and a daemon that cannot keep them."""

import os

from cooperating import (
    AIDED,
    BAD_RECORD_MAC,
    CLIENT_AIDED,
    DECRYPT_ERROR,
    ONE_CERTIFICATE,
    PUZZLES_ON,
    SIBLINGS,
    Client,
    Terms,
    offer,
    one_certificate,
)
from messages import find_lines
from nginx import OPEN_SOCKET

pytest_plugins = ["nginx_fixtures", "cooperative_fixtures"]


def test_wrong_solutions_cost_no_rsa_work(site, aided):
    site.start(aided, PUZZLES_ON, "batchrsa_overload 1; batchrsa_puzzle_max_bits 8;")
    site.set_load(1)
    earlier = Client(site.port).prepare()
    assert earlier.finish() is None
    before = site.requests()
    for change in (
        lambda right: right[:-1] + bytes([right[-1] ^ 1]),
        lambda right: bytes([right[0] ^ 1]) + right[1:],
        lambda right: earlier.solution,
        lambda right: right[:-1],
        lambda right: right + b"\0",
        lambda right: b"",
    ):
        client = Client(site.port).prepare()
        assert client.terms.start[-1] == 0
        client.solution = change(client.solution)
        assert client.finish() == DECRYPT_ERROR
    assert site.requests() == before
    assert len(find_lines(site.nginx.log(), "wrong", "solution")) == 3
    assert site.nginx.log().count("bad key exchange") == 3


def test_wrong_aided_powers_fail_just_as_bad_padding_does(site, aided):
    site.start(aided, AIDED)
    site.expect_bad_records()
    for change in (
        lambda z, n: [z[0] ^ 1, *z[1:]],
        lambda z, n: [n - z[0], *z[1:]],
        lambda z, n: z[::-1],
        lambda z, n: [0] * 4,
    ):
        client = Client(site.port).prepare()
        client.powers = change(client.powers, client.modulus)
        assert client.finish() == BAD_RECORD_MAC

    client = Client(site.port, offered=None).prepare()
    client.ciphertext ^= 1
    assert client.finish() == BAD_RECORD_MAC

    client = Client(site.port).prepare()
    assert client.finish(client.body()[:-256]) == DECRYPT_ERROR
    assert site.terms(count=1) == {"client-aided": 1}


def test_a_client_that_ignores_its_terms_or_has_none(site, family):
    site.start([family[0]], one_certificate(family), SIBLINGS)
    site.expect_bad_records()
    site.asked()
    client = Client(site.port, offer(ONE_CERTIFICATE)).prepare()
    client.encrypt(client.certified_exponent)
    assert client.finish() == BAD_RECORD_MAC

    for offered in None, offer(ONE_CERTIFICATE), offer():
        for size in 0, 257, 1500, 2046:
            client = Client(site.port, offered).prepare()
            assert client.finish(os.urandom(size)) == DECRYPT_ERROR
    assert "[error]" not in site.nginx.log()


def test_offers_of_another_form(site, family):
    site.start([family[0]], one_certificate(family))
    for offered in b"", b"\x01", offer()[:-1], b"\x02" + offer()[1:], offer(0), offer(CLIENT_AIDED):
        client = Client(site.port, offered).prepare()
        assert (client.terms, client.finish()) == (Terms(), None)
    assert site.asked(offered=offer(0xFF) + b"later").modes == ONE_CERTIFICATE


def test_a_daemon_that_is_not_cooperative(site, start_daemon, family):
    site.daemon = start_daemon(*OPEN_SOCKET, keys=[family.private])
    site.start([family[0]], one_certificate(family), SIBLINGS, PUZZLES_ON)
    assert site.terms(modes="one-certificate,puzzles", count=1) == {"one-certificate,puzzles=0": 1}
    assert site.loadgen()["ok"] == 0
    assert '"cooperative"' in site.nginx.log()
