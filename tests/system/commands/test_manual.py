"""--help and --version everywhere, and man pages that keep up with the programs."""

import re

import pytest
from harness import BATCHRSA, BATCHRSAD, LOADGEN, ROOT, run

MAN = ROOT / "docs/man"
COMMANDS = re.findall(r'COMMAND\("(.*?)"', (ROOT / "cli/commands.def").read_text())


def flags(text):
    return set(re.findall(r"--[a-z][a-z0-9-]*", text))


def page(name):
    return (MAN / name).read_text().replace("\\-", "-")


@pytest.mark.parametrize("program", [BATCHRSAD, BATCHRSA, LOADGEN], ids=lambda path: path.name)
def test_version_and_usage(program):
    version = re.search(r"\((.*?)\)", (ROOT / "debian/changelog").read_text())[1]
    assert run(program, "--version").text.split()[:2] == [program.name, version]
    assert run(program, "--help").text.startswith(f"Usage: {program.name} ")
    refused = run(program, "--no-such-option", check=False)
    assert refused.returncode == 2
    assert "--help" in refused.stderr


@pytest.mark.parametrize(
    ("program", "name"), [(BATCHRSAD, "batchrsad.8"), (LOADGEN, "batchrsa-loadgen.1")]
)
def test_a_page_has_the_options_of_its_program(program, name):
    assert flags(page(name)) == flags(run(program, "--help").text)


@pytest.mark.parametrize("command", COMMANDS)
def test_batchrsa_1_has_the_options_of_each_command(command):
    synopses = dict(re.findall(r"^\.SY (\S+)\n(.*?)^\.YS", page("batchrsa.1"), re.M | re.S))
    assert set(synopses) == set(COMMANDS)
    assert flags(synopses[command]) == flags(run(BATCHRSA, command, "--help").text)
