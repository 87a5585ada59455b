"""`nginx -t` finds mistakes, and says what to change. It needs no daemon."""

import errno
import os
import re

import nginx
import pytest
from authority import Authority
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness import BATCHRSA, free_port, run
from nginx import Nginx, batching, certificate, server
from nginx_site import require_openssl
from tls_client import connect, context, visit

pytest_plugins = ["nginx_fixtures"]

ON = "batchrsa on;"


def site_for(protocol, port, *lines):
    if protocol == "http":
        return server(port, *lines)
    lines = ("ssl_protocols TLSv1.2 TLSv1.3;", *lines)
    return f"server {{ listen 127.0.0.1:{port} ssl; {' '.join(lines)} return hi; }}"


@pytest.fixture(params=["http", "stream"])
def check(request, folder):
    """Tests a server with these lines, and gives the result."""

    def check_lines(*lines, outside=""):
        contexts = {request.param: outside + site_for(request.param, free_port(), *lines)}
        return Nginx(folder, **contexts).test_config(check=False)

    return check_lines


def assert_message_names(result, level, values):
    """The only message of this level names each value, and a line of the configuration."""
    (message,) = (line for line in result.stderr.splitlines() if f"[{level}]" in line)
    for value in (*values, "nginx.conf:"):
        assert str(value) in message


def assert_rejected(result, *values):
    assert result.returncode == 1
    assert_message_names(result, "emerg", values)


def assert_warned(result, *values):
    assert result.returncode == 0
    assert_message_names(result, "warn", values)


def assert_clean(result):
    assert result.returncode == 0, result.stderr
    assert "[" not in result.stderr


def test_family_passes_with_no_daemon(check, family, folder):
    assert_clean(check(batching(folder / "absent.sock", family)))
    assert_clean(check(outside=batching(folder / "absent.sock", family)))


def test_reference_of_another_certificate(check, family):
    result = check(ON, certificate(family[0].crt, family[1].ref))
    assert_rejected(result, family[1].ref, family[0].crt, "batchrsa keyref")


@require_openssl("RSA-PSS certificates")
def test_plain_reference_for_an_rsa_pss_certificate(check, folder):
    crt, key, ref = folder / "pss.crt", folder / "pss.key", folder / "plain.ref"
    request = ("req", "-x509", "-nodes", "-newkey", "rsa-pss", "-subj", "/CN=localhost")
    run("openssl", *request, "-keyout", key, "-out", crt)
    modulus = run("openssl", "rsa", "-in", key, "-noout", "-modulus").text.split("=")[1]
    plain = RSAPublicNumbers(65537, int(modulus, 16)).public_key()
    ref.write_bytes(plain.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    ref.write_bytes(run(BATCHRSA, "keyref", ref).stdout)
    assert_rejected(check(ON, certificate(crt, ref)), crt, ref)


def test_references_out_of_order(check, family):
    pairs = [certificate(family[a].crt, family[b].ref) for a, b in ((0, 0), (1, 2), (2, 1))]
    assert_rejected(check(ON, outside="".join(pairs)), family[2].ref, family[1].crt, "order")


def test_reference_for_an_ecdsa_certificate(check, family, folder):
    ecdsa = Authority(folder).issue_ecdsa()
    assert_rejected(check(ON, certificate(ecdsa.crt, family[0].ref)), ecdsa.crt, family[0].ref)


@pytest.mark.parametrize("real", [{0}, {2}, {0, 1}])
def test_real_key_in_a_rotation(check, family, real):
    pairs = [
        certificate(family[n].crt, family[n].key if n in real else family[n].ref) for n in range(3)
    ]
    assert_rejected(check(ON, *pairs), family[max(real)].key, "batchrsa keyref")


def test_encrypted_key_in_a_rotation_asks_for_no_passphrase(check, family, folder):
    key = folder / "encrypted.key"
    run("openssl", "pkey", "-in", family[0].key, "-aes128", "-passout", "pass:word", "-out", key)
    result = check(ON, certificate(family[0].crt, key), certificate(family[1].crt, family[1].ref))
    assert_rejected(result, key, "batchrsa keyref")
    assert "pass phrase" not in result.stderr


def test_inline_key_stays_out_of_the_message(check, family):
    inline = certificate(family[0].crt, f"data:{family[0].key.read_text()}")
    result = check(ON, inline, certificate(family[1].crt, family[1].ref))
    assert_rejected(result, '"data:"', "batchrsa keyref")
    assert "PRIVATE KEY" not in result.stderr


def test_missing_reference_is_named_as_missing(check, family, folder):
    pairs = (
        certificate(family[0].crt, folder / "typo.ref"),
        certificate(family[1].crt, family[1].ref),
    )
    result = check(ON, *pairs)
    assert result.returncode == 1
    assert f'"{folder}/typo.ref"' in result.stderr
    assert os.strerror(errno.ENOENT) in result.stderr


def test_files_as_people_save_them(check, family, folder):
    windows, bundle = folder / "windows.ref", folder / "bundle.pem"
    windows.write_bytes(b"\xef\xbb\xbf" + family[0].ref.read_bytes().replace(b"\n", b"\r\n"))
    bundle.write_bytes(family[1].ref.read_bytes() + family[1].crt.read_bytes())
    assert_clean(check(ON, certificate(family[0].crt, windows), certificate(bundle, bundle)))


def test_damaged_reference_is_named_as_damaged(check, family, folder):
    lines = family[0].ref.read_bytes().splitlines(keepends=True)
    damaged = folder / "damaged.ref"
    damaged.write_bytes(b"".join(lines[:3] + lines[4:]))
    pair = certificate(family[0].crt, damaged)
    for others in ("", certificate(family[1].crt, family[1].ref)):
        result = check(ON, pair, others)
        assert result.returncode == 1
        assert f'"{damaged}"' in result.stderr
        assert "damaged key reference" in result.stderr


def test_reference_with_the_module_off(check, family):
    pair = certificate(family[0].crt, family[0].ref)
    assert_rejected(check(pair), "ssl_certificate_key", "batchrsa on")
    assert_rejected(check("batchrsa off;", pair, outside=ON), "ssl_certificate_key", "batchrsa on")


def test_real_key_alone_is_allowed(check, ordinary_key):
    pair = certificate(ordinary_key.crt, ordinary_key.key)
    assert_clean(check(pair, outside=ON))
    explicit = check(ON, pair)
    assert_warned(explicit, "batchrsa on", "ssl_certificate_key")


def test_two_families_in_one_server_get_a_warning(check, family, small_family, folder):
    result = check(batching(folder / "absent.sock", [family[0], small_family[0]]))
    assert_warned(result, "RSA", "family")


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("batchrsa_timeout 0;", ["1ms", "1h"]),
        ("batchrsa_timeout soon;", []),
        ("batchrsa_max_waiting 0;", ["16384"]),
        ('batchrsa_socket "";', ["empty"]),
        (f"batchrsa_socket /{'x' * 107};", ["long"]),
    ],
)
def test_bad_values(check, line, values):
    # nginx's own check of a number's bounds does not name the directive.
    directive = [] if "max_waiting" in line else [line.split()[0]]
    assert_rejected(check(line), *directive, *values)


def test_nginx_with_another_openssl(folder):
    """A preloaded library stands in for it: nginx finds that first, as it would its own."""
    other = folder / "other.so"
    source = b"unsigned long OpenSSL_version_num(void) { return 0x30000000; }"
    source += b"unsigned long awslc_api_version_num(void) { return 1; }"
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", other, input=source)
    env = {"LD_PRELOAD": other, "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
    result = Nginx(folder, env=env).test_config(check=False)
    assert result.returncode == 1
    library = "AWS-LC " if nginx.uses_aws_lc() else r"OpenSSL .*\("
    assert re.search(rf"\[emerg\].* {library}\d+\.\d+\.\d+", result.stderr)


def test_one_stapling_file_for_a_family(family, folder):
    stapling = "ssl_stapling on; ssl_stapling_file response.der;"
    site = server(free_port(), batching(folder / "absent.sock", family), stapling)
    assert_rejected(
        Nginx(folder, http=site).test_config(check=False), "ssl_stapling_file", "remove"
    )


def test_family_stapled_and_compressed_is_refused_by_nginx(check, family, folder):
    if nginx.version() < (1, 29, 1):
        pytest.skip("nginx compresses certificates from 1.29.1")
    lines = batching(folder / "absent.sock", family)
    result = check(lines, "ssl_stapling on;", outside="ssl_certificate_compression on;")
    assert result.returncode == 1
    assert '"ssl_stapling"' in result.stderr
    assert '"ssl_certificate_compression"' in result.stderr


def test_spare_key_with_a_variable_beside_a_family(start_nginx, open_daemon, family):
    port = free_port()
    start_nginx(http=server(port, batching(open_daemon.socket, family), "ssl_certificate_key $x;"))
    tls = context(*(member.crt for member in family))
    assert [visit(port, tls).exponent for _ in family] == [member.exponent for member in family]


def test_same_reference_twice(start_nginx, open_daemon, family):
    port = free_port()
    start_nginx(http=server(port, batching(open_daemon.socket, [family[0], family[1], family[0]])))
    tls = context(family[0].crt, family[1].crt)
    expected = [family[0].exponent, family[1].exponent] * 2
    assert [visit(port, tls).exponent for _ in expected] == expected


# In each, {a} and {b} are RSA, and {ec} is ECDSA.
WITHOUT_REFERENCES = {
    "twice": "{a} {a}",
    "two RSA": "{a} {b}",
    "RSA and ECDSA": "{ec} {a} {b}",
    "spare key": "{a} ssl_certificate_key absent.key;",
    "spare key with a variable": "{a} ssl_certificate_key $ssl_server_name;",
    "spare key with an unknown variable": "{a} ssl_certificate_key $unknown;",
    "spare certificate": "{a} ssl_certificate {b_crt};",
    "spare certificate with a variable": "{a} ssl_certificate $ssl_server_name;",
    "no key": "ssl_certificate {a_crt};",
    "no certificate": "ssl_certificate_key {a_key};",
    "key alone, rejecting": "ssl_certificate_key $ssl_server_name; ssl_reject_handshake on;",
    "mismatch": "ssl_certificate {a_crt}; ssl_certificate_key {b_key};",
    "other type": "ssl_certificate {a_crt}; ssl_certificate_key {ec_key};",
    "swapped": "ssl_certificate {a_key}; ssl_certificate_key {a_crt};",
    "absent": "{a} ssl_certificate absent.crt; ssl_certificate_key absent.key;",
    "variables": "ssl_certificate {a_crt}$ssl_client_serial; ssl_certificate_key {a_key}; {ec}",
    "encrypted": "{b} ssl_certificate {a_crt}; ssl_certificate_key {encrypted}; {passwords}",
    "inline": '{b} ssl_certificate {a_crt}; ssl_certificate_key "data:{a_text}";',
    "stapling": "{a} {b} ssl_stapling on;",
    "stapling file": "{a} {b} ssl_stapling on; ssl_stapling_file absent.der;",
    "stapling, compressed": "{a} {b} ssl_stapling on; ssl_certificate_compression on;",
}


@pytest.fixture(scope="module")
def real_files(module_folder, family):
    root = Authority(module_folder)
    a, b, ec = root.issue_member(family[0]), root.issue_member(family[1]), root.issue_ecdsa()
    encrypted, passwords = module_folder / "encrypted.key", module_folder / "passwords"
    passwords.write_text("word\n")
    run(
        "openssl",
        "pkey",
        "-in",
        family[0].key,
        "-aes128",
        "-passout",
        "pass:word",
        "-out",
        encrypted,
    )
    files = {"root": root.crt, "encrypted": encrypted, "a_text": family[0].key.read_text()}
    for name, crt, key in (
        ("a", a.crt, family[0].key),
        ("b", b.crt, family[1].key),
        ("ec", ec.crt, ec.ref),
    ):
        files |= {name: certificate(crt, key), f"{name}_crt": crt, f"{name}_key": key}
    return files | {"passwords": f"ssl_password_file {passwords};"}


@pytest.mark.parametrize("protocol", ["http", "stream"])
@pytest.mark.parametrize("case", WITHOUT_REFERENCES)
def test_real_keys_fare_as_in_a_stock_nginx(folder, real_files, case, protocol):
    site = site_for(protocol, port := free_port(), WITHOUT_REFERENCES[case].format(**real_files))

    def shown(kind):
        try:
            with connect(port, context(real_files["root"], kind=kind)) as connection:
                return connection.getpeercert(binary_form=True)
        except OSError as failure:
            return type(failure)

    def outcome(module):
        contexts = {protocol: (ON if module else "") + site}
        made = Nginx(folder, module=module, log_level="alert", **contexts)
        result = made.test_config(check=False)
        # OpenSSL's part of a message tells which decoders were tried.
        messages = re.findall(
            r"\[(\w+)\] \d+#\d+: (.*?)(?: \(SSL:| in /|$)", result.stderr, re.MULTILINE
        )
        if result.returncode != 0:
            return messages
        with made:
            return messages, shown("tls1.3"), shown("ecdhe")

    assert outcome(module=True) == outcome(module=False)


@pytest.mark.parametrize("replaced", ["certificate", "both", "both, and the key is newer"])
def test_files_replaced_with_the_same_inode_and_time(folder, open_daemon, family, replaced):
    """nginx may go on with what it has cached. A reference changes nothing about that."""
    root = Authority(folder)
    members = [family[0], family[0] if replaced == "certificate" else family[1]]
    issued = [root.issue_member(member) for member in members]
    crt, key, port = folder / "site.crt", folder / "site.key", free_port()

    def shown_after_reload(module):
        def install(number):
            crt.write_bytes(issued[number].crt.read_bytes())
            key.write_bytes((members[number].ref if module else members[number].key).read_bytes())
            os.utime(crt, (1, 1))
            os.utime(key, (1, 1 + number * replaced.endswith("newer")))

        install(0)
        site = server(
            port, batching(open_daemon.socket, []) if module else "", certificate(crt, key)
        )
        with Nginx(folder, module=module, http=site) as started:
            install(1)
            started.reload()
            started.wait_for_old_workers()
            with connect(port, context(root.crt)) as connection:
                return connection.getpeercert(binary_form=True)

    assert shown_after_reload(module=True) == shown_after_reload(module=False)
