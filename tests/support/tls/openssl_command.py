"""Runs the openssl command with and without the provider."""

import os
from pathlib import Path
from typing import Any

from harness import BATCHRSA, BUILD, ROOT, Argument, Environment, Result, run

# `make test-newest` sets these, to test with another OpenSSL.
OPENSSL = os.environ.get("BATCHRSA_OPENSSL", "openssl")
PROVIDER_BUILD = Path(os.environ.get("BATCHRSA_PROVIDER_BUILD", BUILD))

CONFIG = ROOT / "conf/openssl.cnf"
WITH_PROVIDER = {"OPENSSL_CONF": CONFIG, "OPENSSL_MODULES": PROVIDER_BUILD / "lib/ossl-modules"}


def run_with_provider(*words: Argument, env: Environment | None = None, **options: Any) -> Result:
    return run(OPENSSL, *words, env={**WITH_PROVIDER, **(env or {})}, **options)


def run_without_provider(*words: Argument, **options: Any) -> Result:
    return run(OPENSSL, *words, **options)


def make_reference(path: Path, public_path: Path, socket_path: Path) -> Path:
    path.write_bytes(run(BATCHRSA, "keyref", "--socket", socket_path, public_path).stdout)
    return path
