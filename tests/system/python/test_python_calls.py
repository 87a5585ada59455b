"""The Python client's options, error messages and connection pool."""

import asyncio
import math
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import wire
from harness import PATIENCE, ROOT, wait_until
from recording_proxy import RecordingProxy

sys.path.insert(0, str(ROOT / "client-lib/python"))
import batchrsa  # noqa: E402
from batchrsa import _pool  # noqa: E402


@pytest.fixture
def client(daemon):
    with batchrsa.Client(daemon.socket, PATIENCE) as opened:
        yield opened


@pytest.fixture
def key(family):
    return batchrsa.Key.from_file(family[0].ref)


@pytest.mark.parametrize(
    ("client_delay", "call_delay", "expected_us"),
    [(None, None, None), (0, None, 0), (0.015, None, 15000), (None, 0.007, 7000), (0.015, 0, 0)],
)
def test_requests_carry_the_batch_delay(folder, daemon, key, client_delay, call_delay, expected_us):
    ciphertext = (2).to_bytes(256)

    async def call_async(path):
        async with batchrsa.AsyncClient(path, PATIENCE, batch_delay=client_delay) as client:
            await client.sign(key, b"m", batch_delay=call_delay)
            await client.decrypt(key, ciphertext, padding="pkcs1", batch_delay=call_delay)
            await client.token(key, {}, batch_delay=call_delay)

    with RecordingProxy(folder, daemon) as proxy:
        with batchrsa.Client(proxy.path, PATIENCE, batch_delay=client_delay) as client:
            client.sign(key, b"m", batch_delay=call_delay)
            client.decrypt(key, ciphertext, padding="pkcs1", batch_delay=call_delay)
            client.token(key, {}, batch_delay=call_delay)
            client.tokens(key, [{}, {}], batch_delay=call_delay)
        asyncio.run(call_async(proxy.path))
        expected = None if expected_us is None else ("batch_delay_us", expected_us)
        assert proxy.pop_batch_delays() == [expected] * 8


@pytest.mark.parametrize("client_type", [batchrsa.Client, batchrsa.AsyncClient])
def test_invalid_options_are_rejected_by_name(client_type):
    invalid_values = {
        "timeout": {TypeError: [None, "5", True], ValueError: [0, -1, math.inf, math.nan]},
        "batch_delay": {TypeError: ["2ms", False], ValueError: [-0.001, math.inf, math.nan]},
    }
    for name, values_by_error in invalid_values.items():
        for error_type, values in values_by_error.items():
            for value in values:
                with pytest.raises(error_type, match=f"{name}.*{value}"):
                    client_type("unused.sock", **{name: value})


def test_invalid_arguments_are_rejected_by_name(client, key):
    with pytest.raises(TypeError, match="key.*Family"):
        client.private_key(client.family(key))
    for claim_sets in {"sub": "x"}, {}, "claims":
        with pytest.raises(TypeError, match=f"claim_sets.*{type(claim_sets).__name__}"):
            client.tokens(key, claim_sets)
    for claims in None, "{}", [{"sub": "x"}], []:
        with pytest.raises(TypeError, match=f"claims.*{type(claims).__name__}"):
            client.token(key, claims)
    with pytest.raises(ValueError, match="batch_delay"):
        client.sign(key, b"m", batch_delay=-1)
    assert client.tokens(key, []) == []


def assert_error_names(error, operation, key, socket, *values):
    for copy in error, pickle.loads(pickle.dumps(error)):
        key_id = key.id.hex() if key else None
        assert (copy.operation, copy.key_id, copy.socket) == (operation, key_id, str(socket))
        for value in operation, (key_id or "")[:12], str(socket), *values:
            assert value in str(copy)


def test_errors_name_the_operation_key_socket_and_limit(daemon, client, key):
    unknown = batchrsa.Key(key.modulus, 3)
    for error_type, operation, used_key, call, *values in [
        (batchrsa.KeyNotLoadedError, "sign", unknown, lambda k: client.sign(k, b"m")),
        (batchrsa.KeyNotLoadedError, "sign token", unknown, lambda k: client.token(k, {})),
        (batchrsa.KeyNotLoadedError, "get family", unknown, client.family),
        (batchrsa.DecryptionError, "decrypt", key, lambda k: client.decrypt(k, (2).to_bytes(256))),
        (ValueError, "decrypt", key, lambda k: client.decrypt(k, bytes(20000)), "16362"),
        (ValueError, "sign", key, lambda k: client.sign(k, b"", hash="md5"), "md5", "sha256"),
        (ValueError, "sign token", key, lambda k: client.token(k, {}, "ES256"), "ES256", "RS256"),
    ]:
        with pytest.raises(error_type) as raised:
            call(used_key)
        assert_error_names(raised.value, operation, used_key, daemon.socket, *values)
    client.close()
    with pytest.raises(batchrsa.ClosedError) as raised:
        client.list_keys()
    assert_error_names(raised.value, "list keys", None, daemon.socket)


@pytest.mark.parametrize(("name", "cause"), [("absent.sock", "No such file"), ("x" * 108, "107")])
def test_connection_errors_name_the_cause_and_timeout(folder, key, name, cause):
    with pytest.raises(batchrsa.NoDaemonError) as raised:
        asyncio.run(batchrsa.AsyncClient(folder / name, 0.75).sign(key, b"m"))
    assert_error_names(raised.value, "sign", key, folder / name, cause, "0.75 s")


def test_calls_beyond_the_connection_limit_wait_and_close_fails_all(
    start_daemon, family, key, monkeypatch
):
    monkeypatch.setattr(_pool, "MAX_CONNECTIONS", 3)
    daemon = start_daemon(*wire.HOLD, keys=[family.private])
    with ThreadPoolExecutor(8) as executor, batchrsa.Client(daemon.socket, PATIENCE) as client:
        calls = [executor.submit(client.sign, key, b"m") for _ in range(8)]
        daemon.wait_for(lambda: len(client._pool._leases) == 8, "8 calls")
        daemon.wait_for(lambda: daemon.status()["queued"] == 3, "3 requests")
        client._builder.timeout = 0.05
        with pytest.raises(batchrsa.TimedOutError, match="limit 3"):
            client.sign(key, b"m")
        assert daemon.status()["queued"] == 3
    assert {type(call.exception()) for call in calls} == {batchrsa.ClosedError}
    daemon.wait_for(lambda: daemon.status()["queued"] == 0, "the requests to be cancelled")


def test_pooled_connections_use_distinct_request_ids(folder, start_daemon, family, key):
    """A connection can move to another call while the response to an expired one is pending."""
    daemon = start_daemon(*wire.HOLD, keys=[family.private])
    with RecordingProxy(folder, daemon) as proxy, ThreadPoolExecutor(3) as executor:
        with batchrsa.Client(proxy.path, PATIENCE) as client:
            for _ in range(3):
                executor.submit(client.sign, key, b"m")
            wait_until(lambda: len(proxy.requests) == 3, "3 requests")
        assert len({request.id for request in proxy.requests}) == 3


def test_no_thread_starves_at_the_daemons_connection_limit(start_daemon, family, key):
    """The daemon's own user gets 4 connections more than the limit: 5 for 12 threads."""
    daemon = start_daemon("--max-connections", 1, keys=[family.private])
    finished = set()

    def sign_until_all_finish(index):
        while len(finished) < 12:
            try:
                client.sign(key, b"m")
            finally:
                finished.add(index)

    with batchrsa.Client(daemon.socket, PATIENCE) as client, ThreadPoolExecutor(12) as executor:
        daemon.suspend()
        results = executor.map(sign_until_all_finish, range(12))
        wait_until(lambda: len(client._pool._leases) == 12, "12 calls")
        daemon.signal(signal.SIGCONT)
        list(results)
    daemon.wait_for_log("max-connections")


def test_tokens_keeps_the_order_of_a_long_list(client, key):
    tokens = client.tokens(key, ({"n": number} for number in range(600)))
    verifier = jwt.Key.load(key.public_key, "RS256")
    claims = [jwt.decode(token, verifier, ["RS256"]) for token in tokens]
    assert claims == [{"n": number} for number in range(600)]
