"""Each operation through the socket, checked with another implementation."""

import hashlib
import os
import random
import socket

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, utils
from wire import DIGEST, HOLD, Client, Key, frame, outcome, request_frame

pytestmark = pytest.mark.sanitize

HASHES = [hashes.SHA1(), hashes.SHA224(), hashes.SHA256(), hashes.SHA384(), hashes.SHA512()]


def wire_name(algorithm):
    return "HASH_" + algorithm.name.upper().replace("-", "_")


@pytest.fixture(scope="module")
def key(ordinary_key):
    return Key(ordinary_key.key)


@pytest.fixture(scope="module")
def members(family):
    return [Key(member.key) for member in family]


@pytest.fixture
def client(daemon):
    with Client(daemon.socket) as connected:
        yield connected


@pytest.mark.parametrize(
    "algorithm", [*HASHES, hashes.SHA512_224(), hashes.SHA512_256()], ids=wire_name
)
def test_pkcs1_signatures_verify(client, key, algorithm):
    digest = os.urandom(algorithm.digest_size)
    signature = client.call(key.sign(hash=wire_name(algorithm), digest=digest)).output
    key.public.verify(signature, digest, padding.PKCS1v15(), utils.Prehashed(algorithm))


def test_md5_sha1_is_signed_bare(client, key):
    digest = os.urandom(36)
    signature = client.call(key.sign(hash="HASH_MD5_SHA1", digest=digest)).output
    assert key.public.recover_data_from_signature(signature, padding.PKCS1v15(), None) == digest


@pytest.mark.parametrize(("asked", "salt"), [(0, 0), (11, 11), (-1, 32), (-2, 222)])
@pytest.mark.parametrize("mgf1", [None, hashes.SHA1()])
def test_pss_has_the_salt_and_mgf1_hash_asked_for(client, key, asked, salt, mgf1):
    mgf1_hash = wire_name(mgf1) if mgf1 else "HASH_UNSPECIFIED"
    response = client.call(key.sign(padding="PADDING_PSS", salt_length=asked, mgf1_hash=mgf1_hash))
    pss = padding.PSS(padding.MGF1(mgf1 or hashes.SHA256()), salt)
    key.public.verify(response.output, DIGEST, pss, utils.Prehashed(hashes.SHA256()))


@pytest.mark.parametrize("algorithm", HASHES, ids=wire_name)
@pytest.mark.parametrize(("message", "label"), [(b"", b""), (b"\0secret", b"L" * 15000)], ids=len)
def test_oaep(client, key, algorithm, message, label):
    ciphertext = key.public.encrypt(
        message, padding.OAEP(padding.MGF1(hashes.SHA1()), algorithm, label or None)
    )
    response = client.call(
        key.decrypt(ciphertext, hash=wire_name(algorithm), mgf1_hash="HASH_SHA1", label=label)
    )
    assert (response.WhichOneof("result"), response.output) == ("output", message)


def test_oaep_has_one_error(client, key):
    wrong = [
        key.decrypt(key.encrypt(b"x", label=b"another")),
        key.decrypt(key.encrypt_pkcs1(b"x")),
        key.decrypt(bytes(key.size)),
        key.decrypt((key.modulus - 1).to_bytes(key.size, "big")),
    ]
    seen = {(outcome(r), r.message, r.output) for r in client.call_all(wrong)}
    assert seen == {("decrypt_failed", "decryption failed", b"")}


def test_pkcs1_decryption_rejects_implicitly(client, key):
    good = key.decrypt(key.encrypt_pkcs1(b"secret"), padding="PADDING_PKCS1")
    bad = key.decrypt((2).to_bytes(key.size, "big"), padding="PADDING_PKCS1")
    answer, first, again = client.call_all([good, bad, bad])
    assert answer.output == b"secret"
    assert outcome(first) == "none"
    assert first.output == again.output


def test_pkcs1_decryption_with_a_small_exponent_needs_the_option(
    client, start_daemon, small_family
):
    small = Key(small_family[0].key)
    secret = b"\3\3" + os.urandom(46)
    request = small.decrypt(small.encrypt_pkcs1(secret), padding="PADDING_PKCS1")
    assert client.ask(request) == "small_exponent"
    assert client.call(small.premaster(small.encrypt_pkcs1(secret))).output == secret
    allowing = start_daemon("--allow-small-exponent-pkcs1", keys=[small_family[0].key])
    with Client(allowing.socket) as other:
        assert other.call(request).output == secret


def test_premaster_takes_either_version_and_never_fails(client, key):
    old = b"\3\1" + os.urandom(46)
    ciphertext = key.encrypt_pkcs1(old)
    assert client.call(key.premaster(ciphertext, negotiated_version=0x0301)).output == old
    for bad in (ciphertext, key.encrypt_pkcs1(b"\3\3short"), bytes(key.size)):
        first, again = client.call_all([key.premaster(bad)] * 2)
        assert len(first.output) == 48
        assert first.output == again.output
        assert first.output[2:] != old[2:]


def test_each_bad_request_fails_alone_with_its_own_error(client, key):
    ciphertext = key.encrypt(b"x")
    cases = [
        ("unknown_key", key.sign(key_id=bytes(32))),
        ("unknown_key", key.sign(key_id=key.id[:31])),
        ("unknown_key", key.sign(key_id=b"")),
        ("wrong_length", key.sign(digest=DIGEST[:31])),
        ("wrong_length", key.sign(digest=bytes(9000))),
        ("wrong_length", key.decrypt(ciphertext[1:])),
        ("wrong_length", key.decrypt(b"")),
        ("wrong_length", key.premaster(b"\0" + ciphertext)),
        ("out_of_range", key.decrypt(key.modulus.to_bytes(key.size, "big"))),
        ("out_of_range", key.premaster(b"\xff" * key.size)),
        ("invalid_argument", key.sign(padding="PADDING_OAEP")),
        ("invalid_argument", key.sign(hash="HASH_UNSPECIFIED")),
        ("invalid_argument", key.sign(padding="PADDING_PSS", salt_length=223)),
        ("invalid_argument", key.sign(padding="PADDING_PSS", salt_length=2**31 - 1)),
        ("invalid_argument", key.sign(padding="PADDING_PSS", salt_length=-3)),
        ("invalid_argument", key.sign(padding="PADDING_PSS", mgf1_hash="HASH_MD5_SHA1")),
        ("invalid_argument", key.decrypt(ciphertext, padding="PADDING_UNSPECIFIED")),
        ("invalid_argument", key.decrypt(ciphertext, padding="PADDING_PKCS1", label=b"x")),
        ("invalid_argument", key.premaster(ciphertext, client_version=0x10303)),
        ("invalid_argument", {"list_keys": {"page_token": b"x"}}),
        ("invalid_argument", {"get_status": {"page_token": b"x"}}),
        ("unsupported", key.sign(hash=99)),
        ("unsupported", key.sign(hash=-1)),
        ("unsupported", key.sign(padding=99)),
        ("unsupported", {}),
        ("unsupported_version", {"version": 2, **key.sign()}),
        ("unsupported_version", {"version": 0, **key.sign()}),
        ("none", {"timeout_us": 2**64 - 1, **key.sign()}),
    ]
    responses = client.call_all([request for _, request in cases])
    assert [outcome(response) for response in responses] == [error for error, _ in cases]
    assert all(response.message for response in responses[:-1])


def test_an_invalid_argument_is_named(client, key):
    ciphertext = key.encrypt(b"x")
    cases = [
        ("padding", key.sign(padding="PADDING_OAEP")),
        ("padding", key.decrypt(ciphertext, padding="PADDING_PSS")),
        ("hash", key.sign(hash="HASH_UNSPECIFIED")),
        ("hash", key.decrypt(ciphertext, hash="HASH_MD5_SHA1")),
        ("mgf1_hash", key.sign(padding="PADDING_PSS", mgf1_hash="HASH_MD5_SHA1")),
        ("salt_length", key.sign(padding="PADDING_PSS", salt_length=223)),
        ("salt_length", key.sign(padding="PADDING_PSS", salt_length=-3)),
        ("label", key.decrypt(ciphertext, padding="PADDING_PKCS1", label=b"x")),
        ("client_version", key.premaster(ciphertext, client_version=0)),
        ("negotiated_version", key.premaster(ciphertext, negotiated_version=0x10303)),
        ("page_token", {"list_keys": {"page_token": b"x"}}),
    ]
    messages = [response.message for response in client.call_all([case for _, case in cases])]
    assert [message.split()[0] for message in messages] == [field for field, _ in cases]
    assert len(set(messages)) == len(cases)


def test_a_later_clients_fields(client, key):
    later = b"\xa2\x06\x01x"  # field 100, one byte long
    body = request_frame(7, **key.sign())[4:]
    client.socket.sendall(frame(body + later * 2000))
    key.check_signature(client.receive())

    envelope = request_frame(7)[4:]
    sign = body[len(envelope) + 2 :] + later
    client.socket.sendall(frame(envelope + bytes([0x22, len(sign)]) + sign))
    assert outcome(client.receive()) == "unsupported"
    client.socket.sendall(frame(envelope + later))
    assert outcome(client.receive()) == "unsupported"


@pytest.mark.parametrize(
    "bad",
    [
        frame(b"\xff" * 20),
        frame(b""),
        request_frame(0, get_status={}),
        b"\0\0\x40\1",
        b"GET / HTTP",
    ],
    ids=["garbage", "empty", "id 0", "over 16 KiB", "HTTP"],
)
def test_a_malformed_frame_closes_that_connection_alone(daemon, client, key, bad):
    with Client(daemon.socket) as other:
        other.socket.sendall(bad)
        assert other.receive() is None
    key.check_signature(client.call(key.sign()))


def test_a_frame_of_exactly_16_kib_is_served(client, key):
    frames = (request_frame(1, **key.decrypt(b"", label=bytes(n))) for n in range(16300, 16384))
    client.socket.sendall(next(each for each in frames if len(each) == 4 + 16384))
    assert outcome(client.receive()) == "wrong_length"


def test_frames_may_be_cut_anywhere(daemon, client, key):
    with Client(daemon.socket) as witness:
        for byte in request_frame(1, **key.sign()) + request_frame(2, **key.sign()):
            client.socket.sendall(bytes([byte]))
            witness.status()
    for response in client.receive_all([1, 2]):
        key.check_signature(response)


def test_many_mixed_requests_in_flight_each_get_their_own_answer(start_daemon, family, members):
    daemon = start_daemon("--workers", 3, "--overload-wait", 0, keys=[family.private])
    chooser = random.Random(1)
    keys = [chooser.choice(members) for _ in range(600)]
    texts = [hashlib.sha256(b"%d" % i).digest() for i in range(len(keys))]
    requests = [
        [k.sign(digest=text), k.decrypt(k.encrypt(text)), k.decrypt(bytes(k.size))][i % 3]
        for i, (k, text) in enumerate(zip(keys, texts, strict=True))
    ]
    with Client(daemon.socket) as client:
        responses = client.call_all(requests)
        assert client.status().tree_passes > 0
    for i in range(0, len(keys), 3):
        keys[i].check_signature(responses[i], texts[i])
        assert responses[i + 1].output == texts[i + 1]
        assert outcome(responses[i + 2]) == "decrypt_failed"


def test_a_client_that_has_finished_sending_gets_its_answers(client, key):
    ids = client.send_all([key.sign()] * 20)
    client.socket.shutdown(socket.SHUT_WR)
    for response in client.receive_all(ids):
        key.check_signature(response)
    assert client.receive() is None


def test_clients_that_vanish_harm_nobody(daemon, client, members):
    for _ in range(40):
        with Client(daemon.socket) as vanishing:
            vanishing.send_all([member.sign() for member in members] * 4)
            mine = client.send(members[0].sign())
        members[0].check_signature(client.receive_all([mine])[0])
    daemon.wait_for(lambda: client.status().in_flight == 0, "their requests to go")


@pytest.fixture
def holding(start_daemon, family):
    return start_daemon(*HOLD, keys=[family.private])


def test_cancel_ends_only_its_own_request(holding, members):
    with Client(holding.socket) as client, Client(holding.socket) as other:
        first, second = client.send_all([members[0].sign()] * 2)
        other.send_all([members[0].sign()] * 2)
        assert other.status().queued == 4
        client.cancel(second)
        client.cancel(second)
        client.cancel(12345)
        assert outcome(client.receive_all([second])[0]) == "cancelled"
        assert client.status().queued == 3
        client.cancel(first)
        assert outcome(client.receive_all([first])[0]) == "cancelled"


def test_a_deadline_is_kept_far_back_in_a_queue(start_daemon, ordinary_key, key):
    slow = ("--workers", 1, "--kernel", "gmp", "--overload-wait", 0, "--max-in-flight", 16000)
    daemon = start_daemon(*slow, "--max-unsent", "8M", keys=[ordinary_key.key])
    with Client(daemon.socket) as client:
        late = [{"timeout_us": timeout, **key.sign()} for timeout in (30000, 1, 10000)]
        waiting = set(client.send_all([key.sign()] * 10000 + late)[-3:])
        while waiting:
            if (response := client.receive()).id in waiting:
                assert outcome(response) == "timed_out"
                waiting.remove(response.id)
            assert response.id != 10000, "they waited for the whole queue"


def test_a_closed_connections_requests_leave_the_queue(holding, members):
    with Client(holding.socket) as client:
        client.send_all([members[0].sign()] * 5)
        assert client.status().queued == 5
    holding.wait_for(lambda: holding.status()["in_flight"] == 0, "the queue to empty")
    assert holding.status()["requests"] == 0


def test_the_key_list_describes_each_key(client, key, members):
    listed = {entry.id: entry for entry in client.list_keys()}
    assert len(listed) == 17
    for each in (key, *members):
        entry = listed[each.id]
        assert (entry.public_key, entry.bits, entry.exponent) == (each.der, 2048, each.exponent)
        assert entry.family == hashlib.sha256(each.modulus.to_bytes(each.size, "big")).digest()
    assert [entry.id for entry in client.list_keys(family_of=members[3].id)] == [
        member.id for member in members
    ]
    assert client.ask({"list_keys": {"family_of": bytes(32)}}) == "unknown_key"
