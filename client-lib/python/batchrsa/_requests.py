"""From a caller's arguments to the protocol's messages. No I/O."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from . import batchrsa_pb2 as wire
from ._connection import MAX_BODY_SIZE
from ._errors import ErrorContext, InvalidRequestError, KeyNotLoadedError, ProtocolError
from ._keys import Family, Key, KeyType, PssLimits, base64url, compact_json
from ._options import check_timeout, convert_batch_delay

# As `batchrsa sign` spells them, and as hashlib does.
Hash = Literal[
    "sha1", "sha224", "sha256", "sha384", "sha512",
    "sha512-224", "sha512-256", "sha3-224", "sha3-256", "sha3-384", "sha3-512",
    "sha512_224", "sha512_256", "sha3_224", "sha3_256", "sha3_384", "sha3_512",
]  # fmt: skip
SignPadding = Literal["pkcs1", "pss"]
DecryptPadding = Literal["oaep", "pkcs1"]
TokenAlgorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA", "Ed25519"
]

VERSION = 1
MAX_REQUEST_SIZE = MAX_BODY_SIZE - 22  # the id and the timeout add at most 22 bytes
SALT_AS_DIGEST = -1
LONGEST_SALT = 1024

_HASHES = {
    "sha1": wire.HASH_SHA1,
    "sha224": wire.HASH_SHA224,
    "sha256": wire.HASH_SHA256,
    "sha384": wire.HASH_SHA384,
    "sha512": wire.HASH_SHA512,
    "sha512-224": wire.HASH_SHA512_224,
    "sha512-256": wire.HASH_SHA512_256,
    "sha3-224": wire.HASH_SHA3_224,
    "sha3-256": wire.HASH_SHA3_256,
    "sha3-384": wire.HASH_SHA3_384,
    "sha3-512": wire.HASH_SHA3_512,
}
_HASH_NAMES = {number: name for name, number in _HASHES.items()}
_SIGN_PADDINGS = {"pkcs1": wire.PADDING_PKCS1, "pss": wire.PADDING_PSS}
_DECRYPT_PADDINGS = {"oaep": wire.PADDING_OAEP, "pkcs1": wire.PADDING_PKCS1}
# For each type of key, the usual one first.
_ALGORITHMS: dict[KeyType, dict[str, tuple[SignPadding | None, Hash]]] = {
    "RSA": {
        "RS256": ("pkcs1", "sha256"),
        "RS384": ("pkcs1", "sha384"),
        "RS512": ("pkcs1", "sha512"),
        "PS256": ("pss", "sha256"),
        "PS384": ("pss", "sha384"),
        "PS512": ("pss", "sha512"),
    },
    "P-256": {"ES256": (None, "sha256")},
    "P-384": {"ES384": (None, "sha384")},
    "Ed25519": {"EdDSA": (None, "sha512"), "Ed25519": (None, "sha512")},
}


def _choose[T](field: str, choices: Mapping[str, T], name: str) -> T:
    if name not in choices:
        raise InvalidRequestError(f"{field}: {name!r} is not one of {', '.join(choices)}")
    return choices[name]


def _hash(field: str, name: str) -> wire.Hash:
    return _choose(field, _HASHES, str(name).replace("_", "-"))


def check_key(key: Key) -> Key:
    if not isinstance(key, Key):
        hint = "; use family.next()" if isinstance(key, Family) else ""
        raise TypeError(f"key has type {type(key).__name__}, expected batchrsa.Key{hint}")
    return key


def _build_sign_message(
    key: Key,
    message: bytes,
    padding: SignPadding | None,
    hash: Hash,
    prehashed: bool = False,
    mgf1_hash: Hash | None = None,
    salt_length: int | None = None,
) -> wire.Request:
    operation = wire.Sign(key_id=key.id)
    if key.type == "RSA":
        operation.padding = _choose("padding", _SIGN_PADDINGS, padding or "pkcs1")
    elif padding is not None:
        raise InvalidRequestError(f"padding: a {key.type} key takes none")
    if key.type != "Ed25519":
        operation.hash = _hash("hash", hash)
        hasher = hash.replace("-", "_")
        operation.digest = message if prehashed else hashlib.new(hasher, message).digest()
    elif prehashed:
        raise InvalidRequestError("prehashed: Ed25519 signs the message itself")
    else:
        operation.message = bytes(memoryview(message))  # bytes(5) would be five zeros
    if padding == "pss":
        if salt_length is not None and not 0 <= salt_length <= LONGEST_SALT:
            raise InvalidRequestError(f"salt_length: {salt_length} is not from 0 to {LONGEST_SALT}")
        operation.mgf1_hash = _hash("mgf1_hash", mgf1_hash or hash)
        operation.salt_length = SALT_AS_DIGEST if salt_length is None else salt_length
    elif mgf1_hash is not None or salt_length is not None:
        raise InvalidRequestError("mgf1_hash and salt_length are only for padding='pss'")
    return wire.Request(sign=operation)


def _build_decrypt_message(
    key: Key,
    ciphertext: bytes,
    padding: DecryptPadding,
    hash: Hash,
    mgf1_hash: Hash | None,
    label: bytes,
) -> wire.Request:
    operation = wire.Decrypt(
        key_id=key.id,
        padding=_choose("padding", _DECRYPT_PADDINGS, padding),
        ciphertext=ciphertext,
    )
    if padding == "oaep":
        operation.hash = _hash("hash", hash)
        operation.mgf1_hash = _hash("mgf1_hash", mgf1_hash or hash)
        operation.label = label
    return wire.Request(decrypt=operation)


@dataclass(slots=True)
class Request:
    body: bytes  # a serialized wire.Request without id and timeout_us
    result_field: str  # the field that a successful response has
    timeout: float
    context: ErrorContext


@dataclass(slots=True)
class UnsignedToken:
    request: Request
    signing_input: str
    ecdsa_size: int  # of r and s in bytes; 0 for other algorithms

    def add_signature(self, response: wire.Response) -> str:
        signature = response.output
        if size := self.ecdsa_size:
            try:
                signature = b"".join(n.to_bytes(size) for n in decode_dss_signature(signature))
            except (ValueError, OverflowError) as cause:
                error = ProtocolError("response has an invalid ECDSA signature")
                raise self.request.context.annotate_error(error) from cause
        return f"{self.signing_input}.{base64url(signature)}"


class RequestBuilder:
    """Validates a client's options and its calls' arguments, and builds the requests."""

    def __init__(self, socket: str, timeout: float, batch_delay: float | None) -> None:
        self._socket = socket
        self.timeout = check_timeout(timeout)
        self._batch_delay_us = convert_batch_delay(batch_delay)

    def build_sign(
        self,
        key: Key,
        message: bytes,
        padding: SignPadding | None,
        hash: Hash,
        prehashed: bool,
        mgf1_hash: Hash | None,
        salt_length: int | None,
        batch_delay: float | None,
    ) -> Request:
        with ErrorContext("sign", check_key(key).id, self._socket) as context:
            request = _build_sign_message(
                key, message, padding, hash, prehashed, mgf1_hash, salt_length
            )
            return self._serialize_key_operation(request, batch_delay, context)

    def build_decrypt(
        self,
        key: Key,
        ciphertext: bytes,
        padding: DecryptPadding,
        hash: Hash,
        mgf1_hash: Hash | None,
        label: bytes,
        batch_delay: float | None,
    ) -> Request:
        with ErrorContext("decrypt", check_key(key).id, self._socket) as context:
            request = _build_decrypt_message(key, ciphertext, padding, hash, mgf1_hash, label)
            return self._serialize_key_operation(request, batch_delay, context)

    def build_token(
        self,
        signer: Family | Key,
        claims: Mapping[str, object],
        algorithm: TokenAlgorithm | None,
        headers: Mapping[str, object] | None,
        batch_delay: float | None,
    ) -> UnsignedToken:
        key = signer.next() if isinstance(signer, Family) else signer
        if not isinstance(key, Key):
            raise TypeError(f"family has type {type(key).__name__}, expected Family or Key")
        if not isinstance(claims, Mapping):
            raise TypeError(f"claims has type {type(claims).__name__}, expected a mapping")
        with ErrorContext("sign token", key.id, self._socket) as context:
            name: str = algorithm or next(iter(_ALGORITHMS[key.type]))
            padding, hash = _choose("algorithm", _ALGORITHMS[key.type], name)
            header = {"alg": name, "kid": key.kid(name), "typ": "JWT", **(headers or {})}
            if header["alg"] != name:
                raise InvalidRequestError(f"headers: alg is {header['alg']!r}, expected {name!r}")
            text = f"{base64url(compact_json(header))}.{base64url(compact_json(dict(claims)))}"
            message = _build_sign_message(key, text.encode(), padding, hash)
            request = self._serialize_key_operation(message, batch_delay, context)
        return UnsignedToken(request, text, len(key.point) // 2 if name.startswith("ES") else 0)

    def build_key_listing(self, all_types: bool) -> Listing:
        return Listing(ErrorContext("list keys", None, self._socket), self.timeout, all_types)

    def build_family_listing(self, member: Key) -> Listing:
        context = ErrorContext("get family", check_key(member).id, self._socket)
        return Listing(context, self.timeout, all_types=True)

    def _serialize_key_operation(
        self, message: wire.Request, batch_delay: float | None, context: ErrorContext
    ) -> Request:
        delay_us = self._batch_delay_us if batch_delay is None else convert_batch_delay(batch_delay)
        if delay_us is not None:
            message.batch_delay_us = delay_us
        return Request(_serialize_message(message), "output", self.timeout, context)


def _serialize_message(message: wire.Request) -> bytes:
    message.version = VERSION
    if len(body := message.SerializeToString()) > MAX_REQUEST_SIZE:
        raise InvalidRequestError(f"request has {len(body)} bytes, the limit is {MAX_REQUEST_SIZE}")
    return body


class Listing:
    """Collects the pages of a list of keys: send `request` for as long as there is one."""

    def __init__(self, context: ErrorContext, timeout: float, all_types: bool) -> None:
        """Lists the family of the context's key, or all keys if it has none."""
        self._context = context
        self._timeout = timeout
        self._all_types = all_types
        self._keys: dict[bytes, Key] = {}  # a reload between pages may list a key twice
        self.request: Request | None = self._build_request(b"")

    def _build_request(self, page_token: bytes) -> Request:
        query = wire.ListKeys(family_of=self._context.key_id, page_token=page_token)
        body = _serialize_message(wire.Request(list_keys=query))
        return Request(body, "key_list", self._timeout, self._context)

    def add(self, response: wire.Response) -> None:
        others = response.key_list.ec_keys if self._all_types else ()
        known = (listed for listed in others if listed.type <= wire.KEY_TYPE_ED25519)
        for listed in (*response.key_list.keys, *known):
            limits = _limits(listed.pss) if listed.HasField("pss") else None
            self._keys[listed.id] = Key._from_der(listed.public_key, limits)
        token = response.key_list.next_page_token
        self.request = self._build_request(token) if token else None

    def keys(self) -> list[Key]:
        return list(self._keys.values())

    def family(self) -> Family:
        if not self._keys:
            raise self._context.annotate_error(KeyNotLoadedError("key not loaded"))
        return Family(self._keys.values())


def _limits(pss: wire.PssLimits) -> PssLimits:
    if pss.hash == wire.HASH_UNSPECIFIED:
        return PssLimits()
    hash, mgf1_hash = (_HASH_NAMES.get(number, "unknown") for number in (pss.hash, pss.mgf1_hash))
    return PssLimits(hash, mgf1_hash, pss.min_salt_length)
