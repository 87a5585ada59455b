"""Every file that states the version agrees with the changelog's first version heading."""

import re
import tomllib

import pytest
from harness import BATCHRSA, BATCHRSAD, LOADGEN, ROOT, run

VERSIONS = re.findall(r"^## (\d+\.\d+\.\d+)$", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize("program", [BATCHRSA, BATCHRSAD, LOADGEN], ids=lambda path: path.name)
def test_program_version(program):
    assert VERSIONS[0] in run(program, "--version").text.split()


def test_debian_changelog_has_the_same_versions():
    text = (ROOT / "debian/changelog").read_text()
    assert re.findall(r"^batchrsa \((.*)\)", text, re.MULTILINE) == VERSIONS


def test_python_package_version():
    metadata = tomllib.loads((ROOT / "client-lib/python/pyproject.toml").read_text())
    assert metadata["project"]["version"] == VERSIONS[0]
