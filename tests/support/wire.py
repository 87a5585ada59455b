"""A client that speaks docs/protocol.md itself, so that tests can send anything at all."""

import contextlib
import hashlib
import itertools
import os
import socket
import struct

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, utils
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import PATIENCE, ROOT, run


def _load_protocol():
    described = run("protoc", "-I", ROOT / "proto", "-o/dev/stdout", "batchrsa.proto").stdout
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(described).file[0])
    classes = message_factory.GetMessageClassesForFiles(["batchrsa.proto"], pool)
    errors = pool.FindEnumTypeByName("batchrsa.Error").values_by_number
    return classes["batchrsa.Request"], classes["batchrsa.Response"], errors


Request, Response, _ERRORS = _load_protocol()

DIGEST = hashlib.sha256(b"a message").digest()
# Holds requests until a test lets them go: no batch of 16 can form, and the wait never ends.
# It works for up to 64 on a connection: the scheduler holds nothing back from a flood.
HOLD = ("--policy", "fixed", "--batch", "16", "--timeout", "1h")


def outcome(response):
    """The error's name as `batchrsa status` spells it, or "none"."""
    return _ERRORS[response.error].name.removeprefix("ERROR_").lower()


def frame(body):
    return struct.pack(">I", len(body)) + body


def request_frame(request_id, **fields):
    return frame(Request(**{"version": 1, "id": request_id, **fields}).SerializeToString())


class Key:
    """A private key's public half, and requests for it."""

    def __init__(self, path):
        self.public = serialization.load_pem_public_key(
            run("openssl", "pkey", "-pubout", "-in", path).stdout
        )
        self.der = self.public.public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.id = hashlib.sha256(self.der).digest()
        self.modulus = self.public.public_numbers().n
        self.exponent = self.public.public_numbers().e
        self.size = (self.modulus.bit_length() + 7) // 8

    def sign(self, **changes):
        usual = {"padding": "PADDING_PKCS1", "hash": "HASH_SHA256", "digest": DIGEST}
        return {"sign": {"key_id": self.id, **usual, **changes}}

    def decrypt(self, ciphertext, **changes):
        usual = {"padding": "PADDING_OAEP", "hash": "HASH_SHA256"}
        return {"decrypt": {"key_id": self.id, "ciphertext": ciphertext, **usual, **changes}}

    def premaster(self, ciphertext, **changes):
        usual = {"client_version": 0x0303}
        return {"premaster": {"key_id": self.id, "ciphertext": ciphertext, **usual, **changes}}

    def encrypt(self, message, label=None):
        oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), label)
        return self.public.encrypt(message, oaep)

    def encrypt_pkcs1(self, message):
        return self.public.encrypt(message, padding.PKCS1v15())

    def check_signature(self, response, digest=DIGEST):
        assert outcome(response) == "none", response.message
        prehashed = utils.Prehashed(hashes.SHA256())
        self.public.verify(response.output, digest, padding.PKCS1v15(), prehashed)


@contextlib.contextmanager
def acting_as(uid, gid, groups=()):
    """For root: connections made in here carry these credentials."""
    own_gid, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE)
        self._ids = itertools.count(1)
        self._received = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send_all(self, requests):
        """Sends them in one write, and returns their ids."""
        frames = {(n := next(self._ids)): request_frame(n, **fields) for fields in requests}
        self.socket.sendall(b"".join(frames.values()))
        return list(frames)

    def send(self, fields):
        return self.send_all([fields])[0]

    def cancel(self, request_id):
        self.socket.sendall(request_frame(request_id, cancel={}))

    def _read(self, size):
        while len(self._received) < size:
            try:
                more = self.socket.recv(1 << 16)
            except ConnectionResetError:
                more = b""
            if not more:
                return None
            self._received += more
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def receive(self):
        """The next response, or None once the daemon has closed the connection."""
        header = self._read(4)
        if header is None:
            return None
        (length,) = struct.unpack(">I", header)
        assert length <= 16384
        body = self._read(length)
        return None if body is None else Response.FromString(body)

    def receive_all(self, ids):
        """The responses to exactly these requests, in their order."""
        responses = {}
        for _ in ids:
            response = self.receive()
            assert response is not None, "the daemon closed the connection"
            responses[response.id] = response
        return [responses[request_id] for request_id in ids]

    def call_all(self, requests):
        return self.receive_all(self.send_all(requests))

    def call(self, fields):
        return self.call_all([fields])[0]

    def ask(self, fields):
        return outcome(self.call(fields))

    def status(self):
        """Also shows that the daemon has read all that was sent before."""
        return self.call({"get_status": {}}).status.daemon

    def list_keys(self, **query):
        keys, token = [], b""
        while True:
            response = self.call({"list_keys": {"page_token": token, **query}})
            assert outcome(response) == "none"
            keys += response.key_list.keys
            if not (token := response.key_list.next_page_token):
                return keys


def only_client(daemon):
    """For tests that count places: the probe that saw the daemon start may still hold one."""
    client = Client(daemon.socket)
    daemon.wait_for(lambda: client.status().connections == 1, "other connections to end")
    return client


def ask(daemon, fields):
    """The outcome of one request on a connection of its own."""
    with Client(daemon.socket) as client:
        return client.ask(fields)


def assert_signs(daemon, key):
    with Client(daemon.socket) as client:
        key.check_signature(client.call(key.sign()))
