"""sign and decrypt, with files."""

import hashlib
import os
import pty
import subprocess

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from harness import BATCHRSA, Daemon, environment, run
from messages import assert_failed, assert_reported

OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)


@pytest.fixture(scope="module")
def daemon(module_folder, ordinary_key):
    with Daemon(module_folder, keys=[ordinary_key.key]) as running:
        yield running


@pytest.fixture(scope="module")
def public(ordinary_key):
    return serialization.load_pem_public_key(ordinary_key.pub.read_bytes())


@pytest.fixture
def sign(daemon, ordinary_key):
    flags = ("--key", ordinary_key.crt, "--padding", "pkcs1")
    return lambda *words, **how: daemon.cli("sign", *flags, *words, **how)


def write(folder, *names):
    for name in names:
        (folder / name).write_bytes(f"the text of {name}".encode())
    return [folder / name for name in names]


def signature_of(path):
    return path.with_name(f"{path.name}.sig")


def assert_signed(public, *paths):
    for path in paths:
        signature = signature_of(path).read_bytes()
        public.verify(signature, path.read_bytes(), padding.PKCS1v15(), hashes.SHA256())


@pytest.mark.sanitize
def test_each_file_gets_its_own_signature(sign, public, folder):
    files = write(folder, *map(str, range(300)))
    for path, size in zip(files[40:43], (0, 65536, 200_000), strict=True):
        path.write_bytes(os.urandom(size))
    result = sign(*files)
    assert (result.stdout, result.stderr) == (b"", "")
    assert_signed(public, *files)
    assert len(list(folder.iterdir())) == 2 * len(files)


def test_an_output_of_the_run_is_not_signed_as_well(sign, public, folder):
    message, old_signature = write(folder, "m", "m.sig")
    result = sign("--force", message, old_signature, check=False)
    assert_failed(result, f"{old_signature}:", "replaces")
    assert_signed(public, message)
    assert not signature_of(old_signature).exists()


def test_names_from_a_list(sign, public, folder):
    a, b, c, d = write(folder, "a b", "b", "new\nline", "d")
    sign("--files-from", "-", input=f"\ufeff{a}\r\n\r\n{b}".encode())
    (folder / "list").write_text(f"{c}\0")
    assert "--null" in sign("--files-from", folder / "list", check=False).stderr
    sign("--files-from", folder / "list", "--null", d)
    assert_signed(public, a, b, c, d)
    assert sign("--files-from", "-", input=b"").stdout == b""


@pytest.mark.sanitize
def test_a_bad_file_fails_alone_and_nothing_is_overwritten(sign, public, folder):
    first, signed, linked, last, longest = write(folder, "a", "b", "c", "d", "e" * 255)
    signature_of(signed).write_text("earlier")
    signature_of(linked).symlink_to(folder / "elsewhere")
    os.mkfifo(folder / "pipe")
    bad = [folder / "missing", folder, folder / "pipe", signed, linked, longest]
    result = sign(first, *bad, last, check=False)
    assert result.returncode == 1
    *lines, summary = result.stderr.splitlines()
    assert [line.split(": ")[1].removesuffix(".sig") for line in lines] == list(map(str, bad))
    assert "6 of 8" in summary
    assert_signed(public, first, last)
    assert signature_of(signed).read_text() == "earlier"

    sign("--force", signed, linked)
    assert_signed(public, signed, linked)
    assert not (folder / "elsewhere").exists() and not list(folder.glob(".*"))


def test_a_full_disk_leaves_no_part_of_an_output(daemon, ordinary_key, folder):
    (path,) = write(folder, "a")
    command = ("sign", "--socket", daemon.socket, "--key", ordinary_key.crt, "--padding", "pss")
    # Standard error is a pipe, which the limit does not bind.
    limited = ("env", "--ignore-signal=XFSZ", "prlimit", "--fsize=100", BATCHRSA)
    result = run(*limited, *command, path, check=False)
    assert result.returncode == 1 and f"{path}.sig: " in result.stderr
    assert list(folder.iterdir()) == [path]


def test_ready_digests(sign, folder):
    good, text = write(folder, "good", "text")
    digest = hashlib.sha256(b"hello")
    good.write_bytes(digest.digest())
    text.write_text(digest.hexdigest())
    result = sign("--digest", text, good, check=False)
    assert_failed(result, f"{text}:", "sha256", "32 bytes")
    assert signature_of(good).read_bytes() == sign(input=b"hello").stdout


def test_a_failure_of_the_key_is_told_once(daemon, family, folder):
    files = write(folder, *map(str, range(200)))
    for socket, cause in (daemon.socket, "not loaded"), (folder / "none", "no daemon"):
        flags = ("--socket", socket, "--key", family[0].ref, "--padding", "pss")
        result = run(BATCHRSA, "sign", *flags, *files, check=False)
        told, summary = result.stderr.splitlines()
        assert result.returncode == 1 and "200 of 200" in summary
        assert_reported(told, cause, socket, family[0].ref)


@pytest.mark.sanitize
def test_decrypt(daemon, ordinary_key, public, folder):
    good, short, wrong, large = write(folder, "good", "short", "wrong", "large")
    good.write_bytes(public.encrypt(b"secret", OAEP))
    wrong.write_bytes(public.encrypt(b"secret", padding.PKCS1v15()))
    large.write_bytes(b"\xff" * 256)
    flags = ("--key", ordinary_key.pub, "--padding", "oaep")
    result = daemon.cli("decrypt", *flags, short, wrong, large, good, check=False)
    assert result.returncode == 1
    assert all(f"{path}: " in result.stderr for path in (short, wrong, large))
    (output,) = folder.glob("*.dec")
    assert (output.name, output.read_bytes()) == ("good.dec", b"secret")
    assert output.stat().st_mode & 0o777 == 0o600


def test_a_terminal_shows_progress_and_is_left_clean(daemon, ordinary_key, folder):
    screen, terminal = pty.openpty()
    flags = ("--socket", daemon.socket, "--key", ordinary_key.crt, "--padding", "pss")
    command = (BATCHRSA, "sign", *flags, *write(folder, "a", "b"))
    subprocess.run(command, stderr=terminal, env=environment(), check=True, timeout=60)
    os.close(terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert shown.startswith(b"\r0 of 2 files") and shown.endswith(b"\r\033[K")
