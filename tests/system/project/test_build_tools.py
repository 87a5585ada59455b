"""The scripts that the make targets rely on: the package finder and the compilation database."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, environment, run


@pytest.fixture
def lacking_gmp(folder):
    """An environment in which GMP is missing, and apt-get only records its arguments."""
    for name, body in {
        "pkg-config": 'case " $* " in *" gmp "*) exit 1; esac',
        "dpkg-query": f'{shutil.which("dpkg-query")} "$@" | grep -v " libgmp-dev "',
        "apt-get": f'echo "$@" >> {folder}/apt.log',
        "sudo": 'exec "$@"',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}", "PKG_CONFIG": "pkg-config", "MAKEFLAGS": ""}


def test_plain_make_only_names_what_is_missing(folder, lacking_gmp):
    result = run("make", f"BUILD={folder}/out", cwd=ROOT, env=lacking_gmp, check=False)
    assert result.returncode != 0
    assert "apt-get install libgmp-dev\n" in result.stderr
    assert not (folder / "apt.log").exists()
    assert not list(folder.rglob("*.o"))


def test_without_a_terminal_packages_are_named_and_installed(folder, lacking_gmp):
    result = run(ROOT / "tools/packages", "install", "build", env=lacking_gmp)
    assert "Missing packages: libgmp-dev\n" in result.stderr
    assert (folder / "apt.log").read_text().endswith("--no-install-recommends libgmp-dev\n")


@pytest.mark.parametrize(("answer", "installs"), [(b"\n", True), (b"y\n", True), (b"n\n", False)])
def test_on_a_terminal_it_asks_first(folder, lacking_gmp, answer, installs):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [ROOT / "tools/packages", "install", "build"]
    status = subprocess.call(command, stdin=terminal, env=environment(lacking_gmp), timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert (status == 0) == installs
    assert (folder / "apt.log").exists() == installs


def test_a_library_from_elsewhere_serves_plain_make(folder, lacking_gmp):
    (folder / "pkg-config").unlink()
    run("make", f"BUILD={folder}/out", f"{folder}/out/packages.ok", cwd=ROOT, env=lacking_gmp)


def test_compiler_without_c23_is_reported_before_compiling(folder):
    compiler = folder / "old-cc"
    compiler.write_text('#!/bin/sh\ncase " $* " in *" -std=c23 "*) exit 1; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    variables = (f"BUILD={folder}/out", f"CC={compiler}")
    result = run("make", *variables, cwd=ROOT, env={"MAKEFLAGS": ""}, check=False)
    assert result.returncode != 0
    assert "GCC 16" in result.stderr and f"CC={compiler}" in result.stderr
    assert not (folder / "out/gen").exists()


@pytest.mark.parametrize("variable", ["PYTHON=/nonexistent/python", "PYTHON_VERSION=3.999"])
def test_missing_or_old_python_is_reported_before_creating_the_venv(folder, variable):
    variables = (f"BATCHRSA_VENV={folder}/venv", f"PYTHON={sys.executable}", variable)
    result = run("make", "venv", *variables, cwd=ROOT, env={"MAKEFLAGS": ""}, check=False)
    assert result.returncode != 0
    assert "required" in result.stderr and variable.partition("=")[2] in result.stderr
    assert not (folder / "venv").exists()


def test_an_unknown_group_is_refused():
    assert run(ROOT / "tools/packages", "check", "biuld", "test", check=False).returncode == 2


def test_each_source_has_a_compile_command_that_works(folder):
    for entry in ROOT.iterdir():
        if entry.name != "compile_commands.json":
            (folder / entry.name).symlink_to(entry)
    run("make", f"BUILD={BUILD}", "compile_commands.json", cwd=folder, env={"MAKEFLAGS": ""})
    entries = json.loads((folder / "compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in entries}
    for top in ("cli", "common", "crypto", "daemon", "loadgen", "nginx-module"):
        # nginx-module/aws-lc compiles only against an nginx that is configured for AWS-LC.
        sources = (path for path in (ROOT / top).rglob("*.c") if path.parent.name != "aws-lc")
        assert {str(path.relative_to(ROOT)) for path in sources} <= set(commands)
    syntax_check = commands["crypto/algorithm.c"].split(" -o ")[0].replace(" -MD -MP", "")
    run("sh", "-c", f"{syntax_check} -fsyntax-only", cwd=folder)


@pytest.mark.parametrize(
    ("rule", "expected_name"),
    [
        ("planted: ; echo $(call find_files,common/*.c moved/*.c)", "moved/*.c"),
        (
            "planted: WRAPPED := crt_in renamed\nplanted: $(CRYPTO_ARCHIVE) ; @$(check_wrapped)",
            "renamed",
        ),
    ],
)
def test_list_that_matches_nothing_fails_the_build(tmp_path, rule, expected_name):
    (tmp_path / "planted.mk").write_text(f"include Makefile\n{rule}\n")
    command = ("make", "--file", tmp_path / "planted.mk", f"BUILD={BUILD}", "planted")
    result = run(*command, cwd=ROOT, env={"MAKEFLAGS": ""}, check=False)
    assert result.returncode == 2
    assert expected_name in result.stderr
