"""Every type of key in the Python client, and in the libraries that take cryptography's keys."""

import asyncio
import hashlib
import pickle
import sys

import jwt
import pytest
from authority import DAY, PEM, now
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, utils
from harness import BATCHRSA, PATIENCE, ROOT, Daemon, run

sys.path.insert(0, str(ROOT / "client-lib/python"))
import batchrsa  # noqa: E402

CURVES = {"ES256": "P-256", "ES384": "P-384", "EdDSA": "ED25519"}


@pytest.fixture(scope="module")
def files(keystore):
    return {"RS256": keystore.ordinary(), **{a: keystore.elliptic(c) for a, c in CURVES.items()}}


@pytest.fixture(scope="module")
def daemon(module_folder, files):
    with Daemon(module_folder, keys=[each.key for each in files.values()]) as running:
        yield running


@pytest.fixture
def client(daemon):
    with batchrsa.Client(daemon.socket, PATIENCE) as opened:
        yield opened


def test_lists_have_other_types_only_when_asked(client, files):
    assert [key.type for key in client.list_keys()] == ["RSA"]
    named = {batchrsa.Key.from_file(each.crt) for each in files.values()}
    assert set(client.list_keys(all_types=True)) == named


@pytest.mark.parametrize("algorithm", ["RS256", *CURVES])
def test_tokens_certificates_and_requests(client, daemon, files, folder, algorithm):
    (folder / "ref").write_bytes(run(BATCHRSA, "keyref", files[algorithm].crt).stdout)
    key = pickle.loads(pickle.dumps(batchrsa.Key.from_file(folder / "ref")))
    private = client.private_key(key)
    claims = {"sub": "someone"}

    async def in_a_task():
        async with batchrsa.AsyncClient(daemon.socket, PATIENCE) as other:
            return await other.token(await other.family(key), claims, headers={"typ": "at+jwt"})

    ours = asyncio.run(in_a_task())
    header = jwt.get_unverified_header(ours)
    assert header == {"alg": algorithm, "typ": "at+jwt", "kid": key.thumbprint}
    published = jwt.PyJWKSet.from_dict(daemon.cli("jwks").json())[key.thumbprint]
    for token in (ours, jwt.encode(claims, jwt.Key.load(private, algorithm), algorithm)):
        assert jwt.decode(token, published, [algorithm]) == claims
    for mistake in (
        {"algorithm": "ES384" if algorithm == "ES256" else "ES256"},
        {"headers": {"alg": "none"}},
    ):
        with pytest.raises(batchrsa.InvalidRequestError):
            client.token(key, claims, **mistake)

    name = x509.Name.from_rfc4514_string("CN=example")
    digest = None if algorithm == "EdDSA" else hashes.SHA384()
    assert x509.CertificateSigningRequestBuilder(name).sign(private, digest).is_signature_valid
    builder = x509.CertificateBuilder(name, name, private.public_key(), 1, now() - DAY, now() + DAY)
    (folder / "crt").write_bytes(builder.sign(private, digest).public_bytes(PEM))
    run("openssl", "verify", "-check_ss_sig", "-CAfile", folder / "crt", folder / "crt")
    with pytest.raises(TypeError, match=key.id.hex()[:12]):
        private.private_bytes(PEM, None, None)


def test_the_algorithm_name_ed25519(client, daemon, files):
    key = batchrsa.Key.from_file(files["EdDSA"].crt)
    token = client.token(key, {}, "Ed25519")
    (entry,) = daemon.cli("jwks", "--alg", "Ed25519").json()["keys"]
    header = jwt.get_unverified_header(token)
    assert (header["alg"], header["kid"]) == (entry["alg"], entry["kid"])
    assert entry["alg"] == "Ed25519"
    signing_input, _, signature = token.encode().rpartition(b".")
    key.public_key.verify(jwt.utils.base64url_decode(signature), signing_input)


def test_rsa_takes_cryptographys_paddings(client, files):
    private = client.private_key(batchrsa.Key.from_file(files["RS256"].crt))
    public, sha256, mask = private.public_key(), hashes.SHA256(), padding.MGF1(hashes.SHA1())
    for wanted, length in ((padding.PSS.MAX_LENGTH, 222), (padding.PSS.DIGEST_LENGTH, 32), (0, 0)):
        digest = hashlib.sha256(b"hello").digest()
        signature = private.sign(digest, padding.PSS(mask, wanted), utils.Prehashed(sha256))
        public.verify(signature, b"hello", padding.PSS(mask, length), sha256)
    for each in (padding.PKCS1v15(), padding.OAEP(mask, sha256, b"label")):
        assert private.decrypt(public.encrypt(b"secret", each), each) == b"secret"
    with pytest.raises(ValueError, match="(?i)decrypt"):
        private.decrypt(public.encrypt(b"secret", each), padding.OAEP(mask, sha256, None))
