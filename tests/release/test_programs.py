"""The last release's commands, library, provider and clients work with the current daemon."""

import base64
import hashlib
import shutil
import sys
from pathlib import Path

import pytest
from harness import BATCHRSA, LIB, run
from installation import ALL_KEYS, LAST_RELEASE, check_reference, sign_digest, start_installation
from wire import DIGEST, Key

OLD_LIB = LAST_RELEASE / "build/lib"


@pytest.fixture(scope="module")
def old():
    with start_installation(LAST_RELEASE) as installation:
        yield installation


def assert_signed_by_member(token, family):
    signed, _, signature = token.rpartition(".")
    number = int.from_bytes(base64.urlsafe_b64decode(signature + "=="), "big")
    digest = hashlib.sha256(signed.encode()).digest()
    modulus = Key(family[0].key).modulus
    blocks = [pow(number, member.exponent, modulus).to_bytes(256, "big") for member in family]
    assert sum(block.endswith(digest) for block in blocks) == 1


def test_command(old):
    references = [*(member.ref for member in old.family), *old.references.glob("*.ref")]
    run(old.batchrsa, "check", *references, env=old.env)
    run(old.batchrsa, "reload", env=old.env)
    status = run(old.batchrsa, "status", "--json", env=old.env).json()
    assert status["keys"] == 8 + 1 + len(ALL_KEYS)
    key_set = run(old.batchrsa, "jwks", env=old.env).json()
    assert {key["kty"] for key in key_set["keys"]} == {"RSA", "EC", "OKP"}
    arguments = ("sign", "--key", old.family[0].ref, "--padding", "pkcs1", "--hash", "sha256")
    for command in (old.batchrsa, BATCHRSA):
        result = run(command, *arguments, input=b"a message", env=old.env)
        assert result.stdout == sign_digest(old.family[0].key)


def test_load_generator(old):
    request_count = old.daemon.status()["requests"]
    options = ("--op", "sign", "--key", old.family[0].ref, "--requests", 200, "--concurrency", 8)
    run(LAST_RELEASE / "build/bin/batchrsa-loadgen", *options, env=old.env)
    assert old.daemon.status()["requests"] >= request_count + 200


@pytest.mark.parametrize("library_directory", [LIB, OLD_LIB], ids=["current", "old"])
def test_example_binary_runs_with_library(old, library_directory):
    source, program = LAST_RELEASE / "client-lib/examples/sign.c", old.directory / "sign"
    run("cc", source, f"-I{LAST_RELEASE}/client-lib", f"-L{OLD_LIB}", "-lbatchrsa", "-o", program)
    env = old.env | {"LD_LIBRARY_PATH": library_directory}
    assert f"{library_directory}/libbatchrsa.so.0" in run("ldd", program, env=env).text
    result = run(program, old.family[1].ref, input=DIGEST, env=env)
    assert result.stdout == sign_digest(old.family[1].key)


@pytest.mark.parametrize("name", ALL_KEYS)
def test_provider(old, name):
    env = old.env | {
        "OPENSSL_CONF": LAST_RELEASE / "conf/openssl.cnf",
        "OPENSSL_MODULES": OLD_LIB / "ossl-modules",
    }
    check_reference(old.directory / f"{name}.key", old.references / f"{name}.ref", env)


def test_python_client(old):
    program = (
        "import sys, batchrsa\n"
        "with batchrsa.Client() as client:\n"
        "    key = batchrsa.Key.from_file(sys.argv[1])\n"
        "    token = client.token(client.family(key), {'sub': 'x'})\n"
        "    print(batchrsa.__file__, len(client.list_keys()), token)\n"
    )
    env = old.env | {"PYTHONPATH": LAST_RELEASE / "client-lib/python"}
    output = run(sys.executable, "-c", program, old.family[0].ref, env=env).text
    module_path, rsa_key_count, token = output.split()
    assert LAST_RELEASE in Path(module_path).parents
    assert rsa_key_count == "11"
    assert_signed_by_member(token, old.family)


GO_PROGRAM = """package main

import (
	"context"
	"fmt"
	"os"

	"batchrsa.invalid/batchrsa"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	client := batchrsa.New(batchrsa.Options{})
	family := must(client.Family(context.Background(), must(batchrsa.ReadPublicKey(os.Args[1]))))
	fmt.Print(must(family.Token(context.Background(), "RS256", map[string]any{"sub": "x"})))
}
"""


@pytest.mark.skipif(shutil.which("go") is None, reason="needs Go")
def test_go_client(old):
    package = LAST_RELEASE / "client-lib/go/internal/caller"
    package.mkdir(exist_ok=True)
    (package / "main.go").write_text(GO_PROGRAM)
    token = run("go", "run", ".", old.family[0].ref, cwd=package, env=old.env, timeout=600).text
    assert_signed_by_member(token, old.family)
