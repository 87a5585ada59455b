"""make install and make uninstall, into temporary folders."""

import re

import pytest
from harness import BUILD, ROOT, run

PREFIX = "/opt/batchrsa"
BINARIES = (
    "bin/batchrsad",
    "bin/batchrsa",
    "bin/batchrsa-loadgen",
    "lib/libbatchrsa.so",
    "lib/ossl-modules/batchrsa.so",
    "lib/nginx/modules/ngx_http_batchrsa_module.so",
    "lib/libbatchrsa-cooperative.so",
    "lib/nginx/modules/ngx_http_batchrsa_cooperative_module.so",
)


def make(target, destination):
    # Other tests are running the build, so it must not be brought up to date under them.
    variables = (f"BUILD={BUILD}", f"PREFIX={PREFIX}", f"DESTDIR={destination}")
    run("make", "--old-file=all", target, *variables, cwd=ROOT, umask=0o077)


def files(folder):
    return {path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()}


@pytest.fixture(scope="module")
def installed(module_folder):
    make("install", module_folder / "root")
    return module_folder / f"root{PREFIX}"


def test_everything_is_under_the_prefix_and_readable(installed, module_folder):
    assert files(installed) == files(module_folder / "root")
    for name in (
        *BINARIES,
        "include/batchrsa.h",
        "lib/libbatchrsa.so.0",
        "lib/pkgconfig/batchrsa.pc",
        "include/batchrsa-cooperative.h",
        "lib/pkgconfig/batchrsa-cooperative.pc",
        "lib/systemd/system/batchrsad.socket",
        "lib/systemd/system/batchrsad-proxy.socket",
        "lib/sysusers.d/batchrsa.conf",
        "lib/tmpfiles.d/batchrsa.conf",
        "share/batchrsa/batchrsad.conf",
        "share/man/man1/batchrsa.1",
        "share/man/man8/batchrsad.8",
    ):
        assert (installed / name).is_file(), name
    for path in installed.rglob("*"):
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
    assert (installed / "share/batchrsa/certbot-deploy-hook").stat().st_mode & 0o100


def test_units_name_the_installed_programs(installed):
    units = "".join(path.read_text() for path in (installed / "lib/systemd/system").iterdir())
    programs = set(re.findall(r"^Exec\w+=(\S+)", units, re.M))
    assert programs == {f"{PREFIX}/bin/batchrsad", f"{PREFIX}/bin/batchrsa"}


def test_the_example_builds_with_pkg_config_alone(installed, module_folder, daemon, ordinary_key):
    search = {
        "PKG_CONFIG_LIBDIR": installed / "lib/pkgconfig",
        "PKG_CONFIG_SYSROOT_DIR": module_folder / "root",
    }
    flags = run("pkg-config", "--cflags", "--libs", "batchrsa", env=search).text.split()
    example = module_folder / "sign"
    run("cc", ROOT / "client-lib/examples/sign.c", *flags, "-o", example)
    assert "[libbatchrsa.so.0]" in run("readelf", "--dynamic", example).text

    digest = run("openssl", "dgst", "-sha256", "-binary", input=b"hello").stdout
    env = {"LD_LIBRARY_PATH": installed / "lib", "BATCHRSA_SOCKET": daemon.socket}
    expected = run("openssl", "dgst", "-sha256", "-sign", ordinary_key.key, input=b"hello").stdout
    assert run(example, ordinary_key.crt, input=digest, env=env).stdout == expected


@pytest.mark.parametrize("standard", ["c99", "c23"])
def test_each_installed_header_compiles_alone_as_strict_c(installed, standard):
    headers = list((installed / "include").rglob("*.h"))
    assert {"batchrsa.h", "batchrsa-cooperative.h"} <= {header.name for header in headers}
    flags = (f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra", "-Wundef", "-Werror")
    for header in headers:
        run("cc", *flags, "-I", installed / "include", "-fsyntax-only", "-x", "c", header)


@pytest.mark.parametrize("name", BINARIES)
def test_binaries_are_hardened(installed, name):
    elf = run("readelf", "-W", "-h", "-l", "-d", "--dyn-syms", installed / name).text
    assert re.search(r"Type: +DYN", elf)
    assert "GNU_RELRO" in elf
    assert "BIND_NOW" in elf
    assert re.search(r"GNU_STACK .* RW ", elf)
    assert "__stack_chk_fail" in elf
    assert not re.search("RPATH|RUNPATH|TEXTREL", elf)


def test_uninstall_removes_our_files_and_no_others(folder):
    destination = folder / "a folder"
    neighbours = {destination / f".{PREFIX}/{name}" for name in ("bin/other", "share/batchrsa/own")}
    for path in neighbours:
        path.parent.mkdir(parents=True)
        path.touch()
    make("install", destination)
    make("install", destination)
    assert files(destination) > neighbours
    make("uninstall", destination)
    assert files(destination) == neighbours
