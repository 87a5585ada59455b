"""The shared library as a program sees it, against the real daemon."""

import collections
import ctypes
import hashlib
import os
import re
from ctypes import POINTER, byref, c_char_p, c_double, c_size_t, c_uint, c_void_p

import pytest
from harness import BATCHRSA, LIB, ROOT, run
from messages import assert_failed

OK, RELOAD_FAILED, RELOAD_PARTIAL = 0, 42, 43


class Key(ctypes.Structure):
    """The layout of the first release, which every later library must serve."""

    _fields_ = [
        ("id", ctypes.c_uint8 * 32),
        ("bits", c_uint),
        ("modulus", c_void_p),
        ("modulus_size", c_size_t),
        ("exponent", c_void_p),
        ("exponent_size", c_size_t),
        ("family", c_size_t),
        ("uses", c_uint),
        ("thumbprint", c_char_p),
    ]

    @property
    def e(self):
        return int.from_bytes(ctypes.string_at(self.exponent, self.exponent_size), "big")


@pytest.fixture(scope="module")
def library():
    loaded = ctypes.CDLL(str(LIB / "libbatchrsa.so.0"))
    loaded.batchrsa_keys_count.restype = c_size_t
    loaded.batchrsa_keys_at.argtypes = [c_void_p, c_size_t]
    for function in loaded.batchrsa_keys_at, loaded.batchrsa_keys_next:
        function.restype = POINTER(Key)
    return loaded


@pytest.fixture
def connect(library):
    clients = []

    def open_client(daemon):
        clients.append(c_void_p())
        assert library.batchrsa_open(os.fsencode(daemon.socket), byref(clients[-1])) == OK
        return clients[-1]

    yield open_client
    for client in clients:
        library.batchrsa_close(client)


def list_keys(library, client):
    keys = c_void_p()
    assert library.batchrsa_list_keys(client, byref(keys)) == OK
    count = library.batchrsa_keys_count(keys)
    assert not library.batchrsa_keys_at(keys, count)
    return keys, [library.batchrsa_keys_at(keys, index).contents for index in range(count)]


def test_it_exports_the_header_and_nothing_else():
    header = (ROOT / "client-lib/include/batchrsa.h").read_text()
    declared = set(re.findall(r"^BATCHRSA_API [^(]*?(batchrsa_\w+)\(", header, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", LIB / "libbatchrsa.so").text
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared
    dynamic = run("readelf", "--dynamic", LIB / "libbatchrsa.so").text
    assert "[libbatchrsa.so.0]" in dynamic
    assert "gmp" not in dynamic and "libuv" not in dynamic


def test_the_example_builds_with_pkg_config_alone(folder, daemon, ordinary_key):
    source = ROOT / "client-lib/examples/sign.c"
    build = 'cc -std=c99 -Wall -Werror "$0" $(pkg-config --cflags --libs batchrsa) -o sign'
    run("sh", "-c", build, source, cwd=folder, env={"PKG_CONFIG_PATH": LIB / "pkgconfig"})
    env = {"LD_LIBRARY_PATH": LIB, "BATCHRSA_SOCKET": daemon.socket}
    digest = hashlib.sha256(b"message").digest()
    signature = run(folder / "sign", ordinary_key.crt, input=digest, env=env).stdout
    assert signature == run("openssl", "dgst", "-sign", ordinary_key.key, input=b"message").stdout
    result = run(folder / "sign", ordinary_key.crt, input=digest[:20], env=env, check=False)
    key_id = daemon.cli("keyref", "--id", ordinary_key.crt).text
    assert_failed(result, "sign", key_id[:12], daemon.socket, "20 bytes", "32", "sha256")


def test_next_deals_out_one_family(library, connect, daemon, family):
    keys, listed = list_keys(library, connect(daemon))
    assert sorted(collections.Counter(key.family for key in listed).values()) == [1, 8, 8]
    member = ctypes.create_string_buffer(32)
    assert not library.batchrsa_keys_next(keys, member)
    assert library.batchrsa_key_id_from_file(os.fsencode(family[3].crt), member) == OK
    dealt = [library.batchrsa_keys_next(keys, member).contents for _ in range(16)]
    assert [key.e for key in dealt] == 2 * [key.exponent for key in family]
    assert {(key.bits, key.uses) for key in dealt} == {(2048, 7)}
    published = daemon.cli("jwks", "--family", family[0].crt).json()["keys"]
    assert [key.thumbprint.decode() for key in dealt[:8]] == [key["kid"] for key in published[::2]]
    library.batchrsa_keys_free(keys)


def test_a_list_of_several_pages_is_whole(library, connect, start_daemon, keystore):
    large = keystore.family(count=64)
    keys, listed = list_keys(library, connect(start_daemon(keys=[large.private])))
    assert [key.e for key in listed] == [member.exponent for member in large]
    library.batchrsa_keys_free(keys)


class LaterKey(Key):
    _fields_ = [
        ("struct_size", c_size_t),
        ("limits", ctypes.c_uint32 * 6),
        ("public_key", c_void_p),
        ("public_key_size", c_size_t),
        ("type", c_uint),
        ("retiring", c_uint),
        ("point", c_void_p),
        ("point_size", c_size_t),
    ]


def test_list_has_keys_of_every_type(library, connect, start_daemon, keystore):
    made = [keystore.ordinary(), *map(keystore.elliptic, ("P-256", "P-384", "ED25519"))]
    client = connect(start_daemon(keys=[key.key for key in made]))
    keys, listed = list_keys(library, client)
    assert [key.e for key in listed] == [65537, 0, 0, 0]
    for index, point_size in enumerate((0, 65, 97, 32)):
        key = ctypes.cast(library.batchrsa_keys_at(keys, index), POINTER(LaterKey)).contents
        der = run("openssl", "pkey", "-in", made[index].key, "-pubout", "-outform", "DER").stdout
        assert (key.type, key.family, key.point_size) == (index, index, point_size)
        assert ctypes.string_at(key.public_key, key.public_key_size) == der
        assert der.endswith(ctypes.string_at(key.point, point_size))
        assert bytes(key.id) == hashlib.sha256(der).digest()
    library.batchrsa_keys_free(keys)


def test_status_names_each_figure(library, connect, daemon):
    figures = {}

    @ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p, c_double)
    def keep(_context, name, text, number):
        figures[name.decode()] = number if text is None else text.decode()

    assert library.batchrsa_status(connect(daemon), keep, None) == OK
    status = daemon.status()
    assert figures["daemon.pid"] == daemon.pid
    assert figures["daemon.version"] == status["version"]
    assert figures["daemon.wait_us.bounds.1"] == status["wait_bounds_us"][1]
    assert figures["families.2.id"] == status["families"][2]["id"]
    assert figures["families.2.bits"] == 2048


def test_reload_reports(library, connect, folder, start_daemon, family):
    keys = family.copy(folder / "keys")
    daemon = start_daemon(keys=[keys.private])
    client = connect(daemon)
    report = c_char_p()
    assert library.batchrsa_reload(client, 0, byref(report)) == OK
    assert report.value is None

    keys[0].key.write_bytes(keys[0].key.read_bytes()[:500])
    assert library.batchrsa_reload(client, 1, byref(report)) == RELOAD_PARTIAL
    assert keys[0].key.name.encode() in report.value

    daemon.config_path.write_text("nonsense = 1\n")
    assert library.batchrsa_reload(client, 0, byref(report)) == RELOAD_FAILED
    assert b"nonsense" in report.value


def test_public_files_in_every_form_name_one_key(folder, ordinary_key):
    key, pub, crt = ordinary_key.key, ordinary_key.pub, ordinary_key.crt
    der = run("openssl", "pkey", "-pubin", "-in", pub, "-outform", "DER").stdout
    reference = run(BATCHRSA, "keyref", crt).stdout
    forms = [
        der,
        pub.read_bytes(),
        run("openssl", "rsa", "-in", key, "-RSAPublicKey_out").stdout,
        run("openssl", "x509", "-in", crt, "-outform", "DER").stdout,
        run("openssl", "x509", "-in", crt, "-text").stdout,
        run("openssl", "x509", "-in", crt, "-trustout", "-addtrust", "serverAuth").stdout,
        key.read_bytes() + crt.read_bytes(),
        reference,
        b"\xef\xbb\xbf" + reference.replace(b"\n", b"\r\n"),
        reference.rstrip(),
        run(
            "openssl", "base64", "-d", input=b"\n".join(reference.split(b"\n")[1:-2]) + b"\n"
        ).stdout,
    ]
    for form in forms:
        (folder / "public").write_bytes(form)
        named = run(BATCHRSA, "keyref", "--id", folder / "public").text
        assert named.strip() == hashlib.sha256(der).hexdigest(), form


def test_a_bad_public_file_gets_its_cause(folder, ordinary_key):
    elliptic = run("openssl", "ecparam", "-genkey", "-name", "secp521r1").stdout
    causes = {
        b"": "empty",
        b"hello": "not a certificate",
        ordinary_key.key.read_bytes(): "private key",
        ordinary_key.crt.read_bytes()[:300]: "cut short",
        ordinary_key.crt.read_text().encode("utf-16"): "UTF-8",
        run("openssl", "pkey", "-pubout", input=elliptic).stdout: "not RSA",
    }
    for content, cause in causes.items():
        (folder / "file").write_bytes(content)
        result = run(BATCHRSA, "keyref", folder / "file", check=False)
        assert result.returncode == 1
        assert f"{folder / 'file'}: " in result.stderr and cause in result.stderr
