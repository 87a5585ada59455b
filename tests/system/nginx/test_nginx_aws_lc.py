"""What only the module's AWS-LC back end does. The other files here run on both."""

import re
import shutil
from pathlib import Path

import nginx
import pytest
from authority import Authority
from guide import Host
from harness import NGINX_MODULE, ROOT, free_port, run
from nginx import PAGE, Nginx, batching, certificate, server
from tls_client import KINDS, Handshake, context, visit

pytest_plugins = ["nginx_fixtures"]
pytestmark = pytest.mark.skipif(not nginx.uses_aws_lc(), reason="needs nginx on AWS-LC")


def test_module_links_no_tls_library():
    libraries = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", NGINX_MODULE).text)
    assert any(name.startswith("libprotobuf-c") for name in libraries)
    assert not any(name.startswith(("libssl", "libcrypto")) for name in libraries)


def test_nginx_that_does_not_import_the_key_loader_is_rejected(folder):
    """A statically linked nginx has no such import. This copy imports another function instead."""
    program = Path(shutil.copy(nginx.NGINX, folder / "other-nginx"))
    name = b"PEM_read_bio_PrivateKey"
    program.write_bytes(program.read_bytes().replace(name + b"\0", b"PEM_read_bio_RSA_PUBKEY\0"))
    result = Nginx(folder, program=program).test_config(check=False)
    assert result.returncode == 1
    assert name.decode() in result.stderr
    assert "BUILD_SHARED_LIBS" in result.stderr


def test_redirected_imports_are_read_only_again(start_nginx):
    if "BIND_NOW" not in run("readelf", "--dynamic", nginx.NGINX).text:
        pytest.skip("this nginx is not linked with -z now, so its imports are always writable")

    def list_permissions(module):
        maps = Path(f"/proc/{start_nginx(module=module).pid}/maps").read_text().splitlines()
        mappings = [line.split() for line in maps if line.endswith("/sbin/nginx")]
        return [(fields[1], fields[2]) for fields in mappings]

    expected = list_permissions(module=False)
    assert expected
    assert list_permissions(module=True) == expected


def test_speedups_directive_is_accepted(folder):
    assert Nginx(folder, main="batchrsa_speedups off;").test_config().returncode == 0


def test_endless_key_file_is_rejected(folder, family):
    site = server(free_port(), certificate(family[0].crt, "/dev/zero"))
    result = Nginx(folder, http=site).test_config(check=False)
    assert result.returncode == 1
    assert "1 MiB" in result.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_failed_operation_sends_an_alert(start_nginx, folder, family, kind):
    port, root = free_port(), Authority(folder)
    lines = batching(folder / "absent.sock", [root.issue_member(family[0])])
    start_nginx(http=server(port, lines, "batchrsa_timeout 1ms;"))
    with pytest.raises(OSError, match="(?i)alert.internal.error"):
        Handshake(port, context(root.crt, kind=kind)).finish()


def test_guide_runs_a_site(folder, keystore):
    section = (ROOT / "docs/nginx-aws-lc.md").read_text().partition("## Run a site")[2]
    key, port = keystore.ordinary(name="example.com"), free_port()
    prefix = folder / "opt"
    prefix.mkdir()
    with Host(folder, "nginx-aws-lc.md") as host:
        replacements = {
            "/opt/nginx/modules": NGINX_MODULE.parent,
            "/etc/": f"{host.etc}/",
            "www-data batchrsa": "nobody nogroup",
            "listen 443": f"listen 127.0.0.1:{port}",
            "worker_processes auto;": "daemon off; pid nginx.pid;",
            "http {": "http { access_log off;",
        }
        for old, new in replacements.items():
            assert old in section
            section = section.replace(old, str(new))
        import_command, config, _ = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
        (host.etc / "nginx/tls").mkdir(parents=True)
        shutil.copy(key.crt, host.etc / "nginx/tls/example.com.crt")
        shutil.copy(key.key, host.etc / "nginx/tls/example.com.key")
        host.shell(import_command)
        site = Nginx(prefix, env={"BATCHRSA_SOCKET": host.daemon.socket})
        site.config_path.write_text(config)
        site.test_config()
        with site:
            assert visit(port, context(key.crt), "example.com").page == PAGE
