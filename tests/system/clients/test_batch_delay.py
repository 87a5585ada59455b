"""The batch delay that the provider, the PKCS #11 module and the load generator send."""

import os

import pytest
from harness import BATCHRSA, LOADGEN, PKCS11_MODULE, PROVIDER, ROOT, run
from recording_proxy import RecordingProxy


@pytest.fixture
def proxy(folder, daemon):
    with RecordingProxy(folder, daemon) as running:
        yield running


def sign_with_provider(directory, key, socket_path, delay):
    reference, config = directory / "key.ref", directory / "openssl.cnf"
    reference.write_bytes(run(BATCHRSA, "keyref", "--socket", socket_path, key.crt).stdout)
    setting = f"batch_delay = {delay}\n" if delay else ""
    config.write_text((ROOT / "conf/openssl.cnf").read_text() + setting)
    env = {"OPENSSL_CONF": config, "OPENSSL_MODULES": PROVIDER.parent}
    return run("openssl", "dgst", "-sign", reference, env=env, check=False)


def sign_with_pkcs11(directory, key, socket_path, delay):
    key_id = run(BATCHRSA, "keyref", "--id", key.crt).text.strip()
    return run(
        *("pkcs11-tool", "--module", PKCS11_MODULE, "--sign", "--id", key_id),
        *("--mechanism", "SHA256-RSA-PKCS", "--input-file", key.crt, "--output-file", os.devnull),
        env={"BATCHRSA_SOCKET": socket_path, "BATCHRSA_BATCH_DELAY": delay},
        check=False,
    )


def sign_with_loadgen(directory, key, socket_path, delay):
    return run(
        *(LOADGEN, "--socket", socket_path, "--op", "sign", "--key", key.crt),
        *("--requests", 1, "--concurrency", 1, *(["--batch-delay", delay] if delay else [])),
        check=False,
    )


SETTING_NAMES = {
    sign_with_provider: "batch_delay",
    sign_with_pkcs11: "BATCHRSA_BATCH_DELAY",
    sign_with_loadgen: "--batch-delay",
}


@pytest.mark.parametrize("sign", SETTING_NAMES)
def test_setting_reaches_the_daemon(folder, ordinary_key, proxy, sign):
    cases = {"": None, "0": 0, "500us": 500, "1.5ms": 1500, "1h": 3_600_000_000}
    for delay, expected_us in cases.items():
        result = sign(folder, ordinary_key, proxy.path, delay)
        assert result.returncode == 0, result.stderr
        expected = None if expected_us is None else ("batch_delay_us", expected_us)
        assert proxy.pop_batch_delays() == [expected]


@pytest.mark.parametrize("sign", SETTING_NAMES)
def test_invalid_setting_is_named_and_nothing_is_sent(folder, ordinary_key, proxy, sign):
    for delay in ("5", "-1ms", "61m", "auto"):
        result = sign(folder, ordinary_key, proxy.path, delay)
        assert result.returncode in (1, 2)
        assert SETTING_NAMES[sign] in result.stderr
    assert proxy.pop_batch_delays() == []
