"""Follows the commands of docs/tokens.md. Go and pip fetch the clients' dependencies."""

import json
import os
import re
import shutil

import pytest
from harness import BUILD, PATIENCE, ROOT, run
from machine import Machine

PACKAGED = "With the packaged service"
# Ends the daemon that the guide starts, however the script ends.
PROLOGUE = "set -eu -o pipefail\ntrap 'kill $!; wait' EXIT\n"


def test_the_guide(folder):
    guide = (ROOT / "docs/tokens.md").read_text().split(f"\n## {PACKAGED}\n")[0]
    commands = re.findall(r"^```sh\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    shutil.copytree(ROOT / "client-lib/python", folder / "clone/client-lib/python")
    commit = "git init -q && git add . && git -c user.name=test -c user.email= commit -qm all"
    run("sh", "-ec", commit, cwd=folder / "clone")
    (folder / "clone/client-lib/go").symlink_to(ROOT / "client-lib/go")
    (folder / "work").mkdir()
    env = {"CLONE": folder / "clone", "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}

    script = PROLOGUE + "".join(commands)
    lines = run("bash", "-c", script, cwd=folder / "work", env=env, timeout=5 * PATIENCE).text
    subjects = ["from-go", "from-python", "from-pyjwt", *(f"user-{number}" for number in range(8))]
    assert "\n".join(subjects) in lines
    for name, key_count, exponent_count in ("jwks.json", 2, 1), ("family-jwks.json", 8, 8):
        entries = json.loads((folder / "work" / name).read_text())["keys"]
        assert [entry["alg"] for entry in entries] == ["RS256", "PS256"] * key_count
        assert len({entry["kid"] for entry in entries}) == 2 * key_count
        exponents = {entry["e"] for entry in entries}
        assert "AQAB" in exponents and len(exponents) == exponent_count


@pytest.mark.root
def test_the_packaged_service_signs_for_the_token_service_alone(folder, keystore):
    family = keystore.family(count=1, primes=3)
    family.copy(folder / "issuer")
    with Machine(folder, "tokens.md") as host:
        host.shell("useradd --system token-service && usermod -aG batchrsa bin")
        host.shell(*host.blocks(PACKAGED))
        assert len(json.loads((folder / "jwks.json").read_text())["keys"]) == 2
        stranger = host.daemon.cli("check", "--user", "bin", family[0].ref, check=False)
        assert stranger.returncode == 1 and "no permission for bin" in stranger.stderr
