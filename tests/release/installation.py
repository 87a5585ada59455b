"""Keys, references and a config that an earlier release wrote, served by the current daemon."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from harness import Daemon, Family, run, short_folder
from wire import DIGEST

FIRST_RELEASE = Path(os.environ["BATCHRSA_FIRST_RELEASE"])
LAST_RELEASE = Path(os.environ["BATCHRSA_LAST_RELEASE"])

# The options of `openssl genpkey` for each imported key, by its name.
RSA_KEYS = {"rsa": "-algorithm RSA"}
ALL_KEYS = RSA_KEYS | {
    "rsa-pss": "-algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha256",
    "p256": "-algorithm EC -pkeyopt ec_paramgen_curve:P-256",
    "p384": "-algorithm EC -pkeyopt ec_paramgen_curve:P-384",
    "ed25519": "-algorithm ED25519",
}
IMPORTED_KEYS = {FIRST_RELEASE: RSA_KEYS, LAST_RELEASE: ALL_KEYS}


class Installation:
    """The files that the release in the source tree `release` writes into `directory`."""

    def __init__(self, release: Path, directory: Path) -> None:
        self.release = release
        self.directory = directory
        self.batchrsa = release / "build/bin/batchrsa"
        self.keys = directory / "keys"
        self.references = directory / "refs"
        self.keys.mkdir(0o700)
        self.family = self._generate_family("family", "--primes", "3")
        self.aided = self._generate_family("aided", "--client-aided")
        for name, options in IMPORTED_KEYS[release].items():
            self._import_new_key(name, options)

        example = (release / "conf/batchrsad.conf").read_text()
        config = example.replace("/etc/batchrsa/keys", str(self.keys))
        config += f"cooperative = yes\nkeys = {self.aided.private}\n"
        config += f"[family web]\nkeys = {self.family.private}\nusers = {os.geteuid()}\n"
        self.daemon = Daemon(directory, config=config)
        self.env = {"BATCHRSA_SOCKET": self.daemon.socket}

    def _generate_family(self, name: str, *options: str) -> Family:
        output = self.directory / name
        run(self.batchrsa, "keygen", "--out", output, "--name", name, "--self-signed", *options)
        return Family(output)

    def _import_new_key(self, name: str, options: str) -> None:
        key = self.directory / f"{name}.key"
        run("openssl", "genpkey", *options.split(), "-out", key)
        directories = ("--keys-dir", self.keys, "--refs-dir", self.references)
        run(self.batchrsa, "import", "--offline", *directories, key)


@contextlib.contextmanager
def start_installation(release: Path) -> Iterator[Installation]:
    with short_folder() as directory:
        installation = Installation(release, directory)
        with installation.daemon:
            yield installation


def sign_digest(key: Path, env: dict[str, Path] | None = None) -> bytes:
    """Returns the PKCS #1 v1.5 signature of DIGEST with `key`, a private key or a reference."""
    command = ("openssl", "pkeyutl", "-sign", "-pkeyopt", "digest:sha256", "-inkey", key)
    return run(*command, input=DIGEST, env=env).stdout


def check_reference(key: Path, reference: Path, env: dict[str, Path]) -> None:
    """Signs a request with `reference` in the provider that `env` selects, and verifies it."""
    request = run("openssl", "req", "-new", "-subj", "/CN=test", "-key", reference, env=env).stdout
    result = run("openssl", "req", "-verify", "-noout", "-pubkey", input=request)
    assert "verify OK" in result.text + result.stderr
    assert run("openssl", "pkey", "-pubout", "-in", key).text in result.text
