"""Lines for nginx's script modules."""

import nginx
import pytest


def load(*names):
    paths = [nginx.modules_folder() / f"{name}_module.so" for name in names]
    if not all(path.exists() for path in paths):
        pytest.skip(f"this nginx has no {names[-1]}_module")
    return "".join(f"load_module {path};" for path in paths)


def on_certificate(*statements):
    return f"ssl_certificate_by_lua_block {{ {' '.join(statements)} }}"


def choose(crt, key):
    return f"""
        local ssl = require "ngx.ssl"
        assert(ssl.clear_certs())
        assert(ssl.set_cert(assert(ssl.parse_pem_cert([[{crt.read_text()}]]))))
        assert(ssl.set_priv_key(assert(ssl.parse_pem_priv_key([[{key.read_text()}]]))))
    """
