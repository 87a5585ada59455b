"""The table of verifiers in docs/tokens.md, against the real libraries.

Each verifier program reads lines of "ALGORITHM TOKEN JWK_SET". For each line and each library, it
prints the library's name, a tab, and the token's subject or "error: MESSAGE".
"""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, ROOT, Daemon, KeyStore, run, short_folder

sys.path.insert(0, str(ROOT / "client-lib/python"))
import batchrsa  # noqa: E402

SOURCES = Path(__file__).parent
PROGRAMS = BUILD / "verifiers"
SUBJECT = "verified-subject"


@dataclass(frozen=True)
class Case:
    column: str  # of the table
    algorithm: str
    token: str
    key_set: str


def read_table():
    section = (ROOT / "docs/tokens.md").read_text().split("\n## Tested verifiers\n")[1]
    lines = re.search(r"^(\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


TABLE = read_table()


def create_cases(daemon, client, column, certificate, algorithms, *jwks_options):
    key_set = daemon.cli("jwks", "--family", certificate, *jwks_options).json()
    family = client.family(batchrsa.Key.from_file(certificate))
    claims = {"sub": SUBJECT, "exp": 2**32}
    return [
        Case(column, name, client.token(key, claims, name), json.dumps(key_set).replace(" ", ""))
        for key in family
        for name in algorithms
    ]


@pytest.fixture(scope="module")
def cases():
    with short_folder() as directory:
        keystore = KeyStore(directory)
        single, family = keystore.family(count=1, primes=3)[0], keystore.family()
        p256, p384, ed25519 = map(keystore.elliptic, ("P-256", "P-384", "ED25519"))
        keys = [single.key, family.private, p256.key, p384.key, ed25519.key]
        other_rsa = ("RS384", "RS512", "PS384", "PS512")
        with (
            Daemon(directory, keys=keys) as daemon,
            batchrsa.Client(daemon.socket, PATIENCE) as client,
        ):
            return [
                case
                for arguments in [
                    ("One RSA key", single.crt, ["RS256", "PS256"]),
                    *(("One RSA key", single.crt, [name], "--alg", name) for name in other_rsa),
                    ("Family", family[0].crt, ["RS256", "PS256"]),
                    ("ES256, ES384", p256.crt, ["ES256"]),
                    ("ES256, ES384", p384.crt, ["ES384"]),
                    ("EdDSA", ed25519.crt, ["EdDSA"]),
                    ("Ed25519", ed25519.crt, ["Ed25519"], "--alg", "Ed25519"),
                ]
                for case in create_cases(daemon, client, *arguments)
            ]


def corrupt_signature(token):
    return token[:-10] + ("A" if token[-10] != "A" else "B") + token[-9:]


@pytest.fixture(scope="module")
def results(cases):
    """Maps a library to its outputs: for each case, of the token and of a corrupted copy."""
    lines = "".join(
        f"{case.algorithm} {token} {case.key_set}\n"
        for case in cases
        for token in (case.token, corrupt_signature(case.token))
    )
    outputs = defaultdict(list)
    for command in [
        (PROGRAMS / "go/verify",),
        ("java", "-cp", (PROGRAMS / "java/classpath").read_text(), SOURCES / "java/Verify.java"),
        ("node", PROGRAMS / "node/verify.mjs"),
        (sys.executable, SOURCES / "verify.py"),
    ]:
        for line in run(*command, input=lines.encode()).text.splitlines():
            library, output = line.split("\t")
            outputs[library].append(output)
    return outputs


def test_table_lists_every_tested_library(results):
    assert set(TABLE) == set(results)


@pytest.mark.parametrize("library", TABLE)
def test_table_row(cases, results, library):
    errors = defaultdict(set)
    for case, output in zip(cases, results[library][::2], strict=True):
        errors[case.column] |= {f"{case.algorithm} {output}"} if output != SUBJECT else set()
    actual = {column: "no" if messages else "yes" for column, messages in errors.items()}
    assert actual == {column: TABLE[library][column] for column in actual}, dict(errors)
    assert actual["One RSA key"] == "yes"
    assert all(output.startswith("error: ") for output in results[library][1::2])


@pytest.mark.parametrize("library", TABLE)
def test_table_version_is_pinned(library):
    manifests = ("go/go.mod", "java/pom.xml", "node/package.json", "../requirements.txt")
    pins = "".join((SOURCES / manifest).read_text() for manifest in manifests)
    assert set(re.findall(r"\d[\d.]+\d", TABLE[library]["Version"])) <= set(
        re.findall(r"\d[\d.]+\d", pins)
    )
