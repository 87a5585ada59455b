"""batchrsa check, with rules and restricted keys. test_commands.py has its plain use."""

import pytest
from harness import BATCHRSA, run
from messages import assert_failed, assert_reported

pytestmark = pytest.mark.sanitize

OPEN = ("--socket-mode", "0666")
UNCOVERED = "no section"


def section(name, key, *lines):
    return "\n".join((f"[family {name}]", f"keys = {key}", *lines, ""))


def verdicts(result):
    """What it said of each file."""
    lines = [line.removeprefix("batchrsa check: ") for line in result.stderr.splitlines()]
    return dict(line.split(": ", 1) for line in [*result.text.splitlines(), *lines])


@pytest.mark.parametrize(
    "limits",
    [(), ("md:sha384",), ("md:sha512", "mgf1_md:sha256", "saltlen:100")],
    ids=["none", "a hash", "two hashes and a salt"],
)
def test_an_rsa_pss_key_is_proved_within_its_limits(start_daemon, folder, limits):
    key, public, plain = folder / "pss.key", folder / "pss.pub", folder / "plain.pub"
    options = [word for limit in limits for word in ("-pkeyopt", f"rsa_pss_keygen_{limit}")]
    run("openssl", "genpkey", "-algorithm", "RSA-PSS", *options, "-out", key)
    run("openssl", "pkey", "-in", key, "-pubout", "-out", public)
    numbers = run("openssl", "rsa", "-in", key, "-RSAPublicKey_out", "-outform", "DER").stdout
    run("openssl", "rsa", "-RSAPublicKey_in", "-inform", "DER", "-out", plain, input=numbers)
    ref = folder / "pss.ref"
    ref.write_bytes(run(BATCHRSA, "keyref", public).stdout)
    daemon = start_daemon(keys=[key])
    assert set(verdicts(daemon.cli("check", public, ref, plain)).values()) == {"ok"}
    assert daemon.cli("sign", "--key", plain, "--padding", "pkcs1", check=False).returncode == 1


@pytest.mark.parametrize(
    ("operation", "count"), [("decrypt", "decrypts"), ("premaster", "premasters")]
)
def test_a_key_that_may_not_sign_is_proved_by_decrypting(start_daemon, family, operation, count):
    daemon = start_daemon(config=section("only", family.private, f"operations = {operation}"))
    assert_reported(daemon.cli("check", family[0].ref).text, f"{family[0].ref}: ok", "decrypt")
    status = daemon.status()
    assert (status[count], sum(status["errors"].values())) == (1, 0)
    refused = daemon.cli("check", "--sign", family[0].ref, check=False)
    assert_failed(refused, "no permission", "sign with key", daemon.socket)


def test_an_uncovered_key_is_named_though_it_answers(start_daemon, family, ordinary_key):
    config = section("web", family.private, "operations = sign")
    daemon = start_daemon(keys=[ordinary_key.key], config=config)
    result = daemon.cli("check", "--quiet", family[0].ref, ordinary_key.crt)
    assert list(verdicts(result)) == [str(ordinary_key.crt)]
    assert UNCOVERED in result.stderr


@pytest.mark.root
@pytest.mark.parametrize("user", ["nobody", "bin"], ids=["with a key", "with none"])
def test_root_tells_why_a_user_has_no_key(start_daemon, keystore, family, small_family, user):
    uncovered, absent = keystore.ordinary(), keystore.ordinary(name="first.test")
    config = section("own", family.private, "users = nobody")
    config += section("other", small_family.private, "users = daemon")
    daemon = start_daemon(*OPEN, keys=[uncovered.key], config=config)
    files = (uncovered.crt, absent.crt, small_family[0].ref, family[0].ref)
    result = daemon.cli("check", "--user", user, *files, check=False)
    assert result.returncode == 1
    refusal = f"no permission for {user}"
    expected = (UNCOVERED, "not loaded", refusal, "ok" if user == "nobody" else refusal)
    for file, words in zip(files, expected, strict=True):
        assert words in verdicts(result)[str(file)]


@pytest.mark.root
def test_a_group_stands_in_for_the_users_own(start_daemon, family):
    daemon = start_daemon("--socket-group", "bin", keys=[family.private])

    def check(*options):
        return daemon.cli("check", *options, family[0].ref, check=False)

    assert check("--user", "nobody", "--group", "bin").returncode == 0
    assert check("--user", "bin").returncode == 0
    assert_failed(check("--user", "nobody"), "no permission", "nobody", "uid 65534", daemon.socket)
    assert_failed(check("--user", "bin", "--group", "daemon"), "no permission", " bin ", "gid 1:")
    assert "no group" in check("--user", "bin", "--group", "no such").stderr
    assert check("--group", "bin").returncode == 2
