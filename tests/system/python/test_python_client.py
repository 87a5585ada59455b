"""The Python client, and `batchrsa jwks`, checked with cryptography and PyJWT."""

import asyncio
import gc
import hashlib
import os
import pickle
import select
import signal
import socket
import sys
import time
import typing
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import wire
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from harness import BATCHRSA, PATIENCE, ROOT, run

sys.path.insert(0, str(ROOT / "client-lib/python"))
import batchrsa  # noqa: E402
from batchrsa._requests import RequestBuilder  # noqa: E402
from batchrsa._session import Session  # noqa: E402


@pytest.fixture
def client(daemon):
    with batchrsa.Client(daemon.socket, PATIENCE) as opened:
        yield opened


@pytest.fixture
def key(family):
    return batchrsa.Key.from_file(family[0].ref)


def verify(key, signature, message):
    key.public_key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())


@pytest.mark.parametrize("algorithm", ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])
def test_pyjwt_verifies_tokens_with_the_key_set(daemon, client, family, key, algorithm):
    key_set = daemon.cli("jwks", "--family", family[5].crt, "--alg", algorithm).json()
    assert {member["alg"] for member in key_set["keys"]} == {algorithm}
    published = {member.key_id: member for member in jwt.PyJWKSet.from_dict(key_set).keys}
    claim_sets = [{"sub": f"üser {number}"} for number in range(8)]
    tokens = client.tokens(client.family(key), claim_sets, algorithm)
    for token, claims in zip(tokens, claim_sets, strict=True):
        verifier = published.pop(jwt.get_unverified_header(token)["kid"])
        assert jwt.decode(token, verifier, algorithms=[algorithm]) == claims
    assert set(published) <= {member.thumbprint for member in client.family(key)}
    assert len(published) == (8 if algorithm == "PS256" else 0)


@pytest.mark.parametrize("algorithm", ["RS256", "PS256"])
def test_the_default_key_set_suits_a_verifier_that_ties_keys_to_algorithms(
    daemon, client, key, algorithm
):
    key_set = jwt.PyJWKSet.from_dict(daemon.cli("jwks").json())
    token = client.token(key, {"sub": "one key"}, algorithm)
    member = key_set[jwt.get_unverified_header(token)["kid"]]
    assert jwt.decode(token, member, algorithms=[algorithm]) == {"sub": "one key"}


def test_the_key_set_has_every_key_with_its_thumbprint(daemon, client):
    entries = daemon.cli("jwks").json()["keys"]
    members = entries[::2]
    assert entries[1::2] == [{**m, "kid": m["kid"] + ".PS256", "alg": "PS256"} for m in members]
    for member in members:
        assert set(member) == {"kty", "n", "e", "kid", "use", "alg"} and member["alg"] == "RS256"
        canonical = f'{{"e":"{member["e"]}","kty":"RSA","n":"{member["n"]}"}}'
        digest = hashlib.sha256(canonical.encode()).digest()
        assert member["kid"] == jwt.utils.base64url_encode(digest).decode()
    assert len(members) == 17
    assert {member["kid"] for member in members} == {key.thumbprint for key in client.list_keys()}


def test_no_key_set_is_printed_without_a_signing_key(start_daemon, family, ordinary_key):
    daemon = start_daemon(config=f"[family a]\nkeys = {family.private}\noperations = decrypt\n")
    for options, cause in ((), "no key"), (("--family", ordinary_key.crt), "not loaded"):
        result = daemon.cli("jwks", *options, check=False)
        assert (result.returncode, result.stdout) == (1, b"") and cause in result.stderr


def test_public_files_in_every_form_name_one_key(folder, family, key):
    certificate = family[0].crt.read_bytes()
    locked = ("openssl", "rsa", "-traditional", "-aes128", "-passout", "pass:secret")
    parameters = ("openssl", "genpkey", "-genparam", "-algorithm", "DH")
    forms = [
        run("openssl", "x509", "-outform", "DER", input=certificate).stdout,
        run("openssl", "x509", "-addtrust", "serverAuth", input=certificate).stdout,
        run("openssl", "rsa", "-in", family[0].key, "-RSAPublicKey_out").stdout,
        b"\xef\xbb\xbf" + family[0].ref.read_bytes().replace(b"\n", b"\r\n"),
        run(*locked, "-in", family[1].key).stdout + certificate,
        run(*parameters, "-pkeyopt", "group:ffdhe2048").stdout + certificate,
    ]
    for content in forms:
        (folder / "public").write_bytes(content)
        assert batchrsa.Key.from_file(folder / "public") == key


def test_a_bad_public_file_gets_its_cause(folder, family, keystore):
    certificate = family[0].crt.read_bytes()
    as_der = ("openssl", "rsa", "-traditional", "-outform", "DER")
    causes = {
        "not a certificate": b"",
        "damaged": certificate[:300],
        "private key": family[0].key.read_bytes(),
        "UTF-8": certificate.decode().encode("utf-16"),
        "or key reference": run(*as_der, "-in", family[0].key).stdout,
        "not RSA": keystore.elliptic("P-521").crt.read_bytes() + certificate,
    }
    for cause, content in causes.items():
        (folder / "public").write_bytes(content)
        with pytest.raises(ValueError, match=f"{folder}/public: .*{cause}"):
            batchrsa.Key.from_file(folder / "public")


def test_decryption(client, key):
    oaep = padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA256(), b"label")
    ciphertext = key.public_key.encrypt(b"secret", oaep)
    assert client.decrypt(key, ciphertext, mgf1_hash="sha1", label=b"label") == b"secret"
    with pytest.raises(batchrsa.DecryptionError):
        client.decrypt(key, ciphertext)
    ciphertext = key.public_key.encrypt(b"old", padding.PKCS1v15())
    assert client.decrypt(key, ciphertext, padding="pkcs1") == b"old"


def test_a_bad_request_fails_alone(client, key):
    with pytest.raises(batchrsa.KeyNotLoadedError):
        client.sign(batchrsa.Key(key.modulus, 3), b"")
    for message, options in (b"short", {}), (bytes(20000), {}), (bytes(16), {"hash": "md5"}):
        with pytest.raises(batchrsa.InvalidRequestError):
            client.sign(key, message, prehashed=True, **options)
    verify(key, client.sign(key, hashlib.sha256(b"m").digest(), prehashed=True), b"m")


def test_a_mistake_names_its_field(client, key):
    mistakes = {"hash": "md5", "mgf1_hash": "md5", "padding": "oaep", "salt_length": 300}
    for field, value in mistakes.items():
        with pytest.raises(batchrsa.InvalidRequestError, match=field.replace("_", ".")):
            client.sign(key, b"m", **{"padding": "pss", field: value})
    with pytest.raises(TypeError, match="Family"):
        client.sign(client.family(key), b"m")
    with pytest.raises(TypeError, match="type str"):
        client.token("site.crt", {})


@pytest.mark.parametrize("name", typing.get_args(batchrsa.Hash))
def test_every_hash_signs_as_openssl_does(client, family, key, name):
    theirs = run(
        "openssl", "dgst", "-" + name.replace("_", "-"), "-sign", family[0].key, input=b"m"
    )
    assert client.sign(key, b"m", hash=name) == theirs.stdout


def test_keys_and_families_that_have_been_used_can_be_pickled(client, key):
    members = client.family(key)
    client.tokens(members, [{}] * 8)
    verify(key, client.sign(key, b"m"), b"m")
    copy, copies = pickle.loads(pickle.dumps((key, members)))
    assert (copy, list(copies)) == (key, list(members))
    verify(key, client.sign(copy, b"m"), b"m")


UNDER_GEVENT = """
from gevent import monkey
monkey.patch_all()
import asyncio, os, sys, gevent, batchrsa

socket, reference, patience = sys.argv[1:]
key = batchrsa.Key.from_file(reference)
clients = [batchrsa.Client(socket, float(patience)) for _ in range(3)]

def sign_many():
    calls = [gevent.spawn(client.sign, key, b"m") for client in clients * 70]
    return {call.get() for call in calls}

signatures = sign_many()
child = os.fork()
signatures |= sign_many()
if child == 0:
    os._exit(len(signatures) != 1)
assert os.waitpid(child, 0)[1] == 0
signatures.add(asyncio.run(batchrsa.AsyncClient(socket, float(patience)).sign(key, b"m")))
for client in clients:
    client.close()
try:
    batchrsa.Client(socket + ".none", 0.05).sign(key, b"m")
except batchrsa.NoDaemonError:
    print(len(signatures))
"""


def test_several_clients_under_gevent(daemon, family):
    command = (sys.executable, "-B", "-c", UNDER_GEVENT, daemon.socket, family[0].ref, PATIENCE)
    assert run(*command, env={"PYTHONPATH": ROOT / "client-lib/python"}).text == "1\n"


def test_restricted_rsa_pss_keys(folder, start_daemon):
    def make(name, *limits):
        key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
        options = [word for limit in limits for word in ("-pkeyopt", f"rsa_pss_keygen_{limit}")]
        run("openssl", "genpkey", "-algorithm", "RSA-PSS", *options, "-out", key)
        run("openssl", "req", "-x509", "-key", key, "-subj", "/CN=pss", "-out", certificate)
        return key

    files = [
        make("any"),
        make("ps384", "md:sha384", "mgf1_md:sha384", "saltlen:48"),
        make("odd", "md:sha384", "mgf1_md:sha1", "saltlen:60"),
    ]
    daemon = start_daemon(keys=files)
    free, ps384, odd = (batchrsa.Key.from_file(file.with_suffix(".crt")) for file in files)
    for form in (
        run("openssl", "pkey", "-in", files[2], "-pubout"),
        run(BATCHRSA, "keyref", files[2].with_suffix(".crt")),
    ):
        (folder / "public").write_bytes(form.stdout)
        assert batchrsa.Key.from_file(folder / "public") == odd

    members = daemon.cli("jwks").json()["keys"]
    stated = {free.thumbprint: "PS256", free.kid("PS256"): "PS256", ps384.thumbprint: "PS384"}
    assert {member["kid"]: member.get("alg") for member in members} == stated
    assert "no key" in daemon.cli("jwks", "--alg", "RS256", check=False).stderr
    assert "rule out" in daemon.cli("jwks", "--family", folder / "public", check=False).stderr

    with batchrsa.Client(daemon.socket, PATIENCE) as client:
        assert {key: key.pss for key in client.list_keys()} == {
            free: batchrsa.PssLimits(),
            ps384: batchrsa.PssLimits("sha384", "sha384", 48),
            odd: batchrsa.PssLimits("sha384", "sha1", 60),
        }
        token = client.token(ps384, {}, "PS384")
        assert jwt.decode(token, jwt.Key.load(ps384.public_key, "PS384"), ["PS384"]) == {}
        with pytest.raises(batchrsa.InvalidRequestError, match="padding"):
            client.token(ps384, {}, "RS384")
        ours = client.sign(
            odd, b"m", padding="pss", hash="sha384", mgf1_hash="sha1", salt_length=60
        )

    sign = ("sign", "--key", folder / "public", "--padding", "pss")
    for signature in ours, daemon.cli(*sign, input=b"m").stdout:
        pss = padding.PSS(padding.MGF1(hashes.SHA1()), 60)
        odd.public_key.verify(signature, b"m", pss, hashes.SHA384())
    for option, value in ("hash", "sha256"), ("mgf1-hash", "sha256"), ("salt-length", 59):
        refused = daemon.cli(*sign, f"--{option}", value, check=False)
        assert option in refused.stderr.replace("_", "-")

    load = ("--op", "sign", "--padding", "pss", "--requests", 6, "--concurrency", 3)
    assert daemon.loadgen(*load, "--hash", "sha384")["ok"] == 6


def refusals(daemon):
    return daemon.status()["errors"].get("overloaded", 0)


@pytest.mark.parametrize("limit", ["--max-in-flight", "--max-queued"])
def test_a_burst_waits_for_room_in_turn_and_without_a_storm(start_daemon, family, key, limit):
    daemon = start_daemon(limit, 16, "--workers", 1, keys=[family.private])
    finished = []

    async def burst():
        async def sign(number):
            await client.sign(key, b"m")
            finished.append(number)

        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            await asyncio.gather(*map(sign, range(600)))

    start = time.monotonic()
    asyncio.run(burst())
    # Those of the first burst, one for every few answers, and one for each pause.
    assert 0 < refusals(daemon) < 1.25 * 600 + 100 * (time.monotonic() - start)
    assert max(finished.index(number) for number in range(100)) < 500


def test_held_requests_fill_whole_batches(start_daemon, family, key):
    """This daemon runs only batches of all eight members, and has room for just one."""
    full = ("--policy", "fixed", "--batch", 8, "--timeout", "1h", "--max-in-flight", 8)
    daemon = start_daemon(*full, keys=[family.private])

    # In one write: a late request could take the place that the batch's last member needs.
    async def burst():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            members = await client.family(key)
            return await asyncio.gather(*(client.token(members, {}) for _ in range(80)))

    assert len(asyncio.run(burst())) == 80
    assert refusals(daemon) > 0 and daemon.status()["mean_batch_size"] == 8


def test_long_labels_wait_for_room(start_daemon, family, key):
    label = bytes(15000)
    oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), label)
    ciphertext = key.public_key.encrypt(b"secret", oaep)
    daemon = start_daemon("--workers", 1, "--kernel", "gmp", keys=[family.private])

    async def burst():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            calls = (client.decrypt(key, ciphertext, label=label) for _ in range(800))
            return await asyncio.gather(*calls)

    assert asyncio.run(burst()) == [b"secret"] * 800


def test_a_call_that_is_nearly_out_of_time_lets_the_others_pass(folder, key):
    session = Session(str(folder / "socket"))
    request = RequestBuilder("", PATIENCE, None).build_token(key, {}, None, None, None).request
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        late, timely = (session.submit_request(request, time.monotonic()).id for _ in range(2))
        session._calls[late].late_at = 0
        session.run_step()
        with listener.accept()[0] as peer:
            peer.recv(4096)
            refusals = (wire.Response(id=number, error=10) for number in (late, timely))
            peer.sendall(b"".join(wire.frame(one.SerializeToString()) for one in refusals))
            while not select.select([peer], [], [], 0.01)[0]:
                session.run_step()
            assert wire.Request.FromString(peer.recv(4096)[4:]).id == timely
    session.close()


def test_a_list_does_not_wait_behind_held_requests(start_daemon, family, key):
    daemon = start_daemon(*wire.HOLD, "--max-in-flight", 1, keys=[family.private])

    async def list_in_a_burst():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            calls = [asyncio.create_task(client.sign(key, b"m")) for _ in range(3)]
            await asyncio.to_thread(daemon.wait_for, lambda: refusals(daemon) >= 2, "refusals")
            assert len(await client.list_keys()) == 8
            assert all(call.cancel() for call in calls)

    asyncio.run(list_in_a_burst())


def test_only_what_was_held_back_ends_as_overloaded(folder, key):
    async def take_only_the_first(reader, writer):
        await reader.read(1)
        for number in 2, 3:
            refusal = wire.Response(id=number, error=10, message="no room")
            writer.write(wire.frame(refusal.SerializeToString()))
        await reader.read()
        writer.close()

    async def burst():
        server = await asyncio.start_unix_server(take_only_the_first, folder / "socket")
        async with server, batchrsa.AsyncClient(folder / "socket", 3) as client:
            calls = (client.sign(key, b"m") for _ in range(3))
            return await asyncio.gather(*calls, return_exceptions=True)

    start = time.monotonic()
    taken, *held = asyncio.run(burst())
    assert time.monotonic() - start >= 3 and type(taken) is batchrsa.TimedOutError
    assert [type(error) for error in held] == [batchrsa.OverloadedError] * 2
    assert all("no room" in str(error) for error in held)


def test_threads_share_one_batch(start_daemon, family, key):
    """This daemon waits until all eight requests are in flight together."""
    daemon = start_daemon(
        "--policy", "fixed", "--batch", 8, "--timeout", "1h", keys=[family.private]
    )
    with batchrsa.Client(daemon.socket, PATIENCE) as client, ThreadPoolExecutor(8) as threads:
        members = list(client.family(key))
        signatures = threads.map(lambda member: client.sign(member, b"m"), members)
        for member, signature in zip(members, signatures, strict=True):
            verify(member, signature, b"m")
    assert daemon.status()["mean_batch_size"] == 8
    with pytest.raises(batchrsa.ClosedError):
        client.sign(key, b"m")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_fork_may_use_the_client(client, key):
    signature = client.sign(key, b"m")
    if (child := os.fork()) == 0:
        same = False
        try:
            same = client.sign(key, b"m") == signature
            client.close()
        finally:
            os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert client.sign(key, b"m") == signature


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_fork_leaves_its_parents_async_client_working(daemon, key):
    async def fork_between_calls():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            signature = await client.sign(key, b"m")
            if (child := os.fork()) == 0:
                same = False
                try:
                    same = asyncio.run(client.sign(key, b"m")) == signature
                finally:
                    os._exit(0 if same else 1)
            assert os.waitpid(child, 0)[1] == 0
            assert await client.sign(key, b"m") == signature

    asyncio.run(fork_between_calls())


def test_a_client_that_is_dropped_closes_its_connection(start_daemon, family, key):
    daemon = start_daemon(keys=[family.private])
    verify(key, batchrsa.Client(daemon.socket, PATIENCE).sign(key, b"m"), b"m")
    gc.collect()
    daemon.wait_for(lambda: daemon.status()["connections"] == 1, "only the asking connection")


def test_an_async_client_moves_to_a_later_event_loop(daemon, key):
    client = batchrsa.AsyncClient(daemon.socket, PATIENCE)
    for _ in range(2):
        verify(key, asyncio.run(client.sign(key, b"m")), b"m")
    asyncio.run(client.close())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_no_call_fails_through_a_restart(start_daemon, family, key, ending):
    daemon = start_daemon(keys=[family.private])
    messages = [str(number).encode() for number in range(200)]

    async def sign_all():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as client:
            await client.list_keys()
            daemon.suspend()
            calls = asyncio.gather(*(client.sign(key, message) for message in messages))
            await asyncio.wait([calls], timeout=0.02)
            daemon.signal(ending)
            daemon.signal(signal.SIGCONT)
            await asyncio.to_thread(lambda: (daemon.wait(), daemon.start()))
            return await calls

    for message, signature in zip(messages, asyncio.run(sign_all()), strict=True):
        verify(key, signature, message)


def test_a_missing_daemon_and_a_silent_one_differ(folder, key):
    with batchrsa.Client(folder / "socket", timeout=2) as client:
        with pytest.raises(batchrsa.NoDaemonError):
            client.sign(key, b"m")
        silent = socket.create_server(client.socket, family=socket.AF_UNIX)
        with silent, pytest.raises(batchrsa.TimedOutError):
            client.sign(key, b"m")


def test_cancelling_a_call_withdraws_its_request(start_daemon, family, key):
    daemon = start_daemon(*wire.HOLD, keys=[family.private])

    async def queue_reaches(depth):
        condition = (lambda: daemon.status()["queued"] == depth, f"{depth} queued")
        await asyncio.to_thread(daemon.wait_for, *condition)

    async def cancel_one():
        async with batchrsa.AsyncClient(daemon.socket, 2 * PATIENCE) as client:
            first, second = (asyncio.create_task(client.sign(key, b"m")) for _ in range(2))
            await queue_reaches(2)
            first.cancel()
            await queue_reaches(1)
        with pytest.raises(batchrsa.ClosedError):
            await second

    asyncio.run(cancel_one())


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (wire.frame(wire.Response(error=10).SerializeToString()), batchrsa.OverloadedError),
        (wire.frame(wire.Response(id=1, error=11).SerializeToString()), batchrsa.TimedOutError),
        (wire.frame(b"\xff\xff"), batchrsa.ProtocolError),
        (b"HTTP/1.1 400 Bad Request", batchrsa.ProtocolError),
    ],
)
def test_a_refusal_or_nonsense_fails_the_call(folder, key, reply, error):
    waits = error is batchrsa.OverloadedError
    connections = []

    async def answer(reader, writer):
        connections.append(writer)
        await reader.read(1)
        writer.write(reply)
        writer.close()

    async def call():
        server = await asyncio.start_unix_server(answer, folder / "socket")
        async with (
            server,
            batchrsa.AsyncClient(folder / "socket", 3 if waits else PATIENCE) as client,
        ):
            await client.sign(key, b"m")

    with pytest.raises(error):
        asyncio.run(call())
    assert len(connections) in (range(2, 302) if waits else [1])


def test_a_list_of_several_pages_is_whole(start_daemon, keystore):
    large = keystore.family(count=64)
    with batchrsa.Client(start_daemon(keys=[large.private]).socket, PATIENCE) as client:
        assert [key.exponent for key in client.list_keys()] == [key.exponent for key in large]
