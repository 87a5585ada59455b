"""Other modules' code runs in a handshake as it does in a stock nginx, and on nginx's own stack."""

import re
import ssl
from pathlib import Path
from types import SimpleNamespace

import nginx
import pytest
from authority import Authority
from cooperating import LOAD_MODULE, ONE_CERTIFICATE, PUZZLES, PUZZLES_ON, Client, one_certificate
from harness import NGINX_MODULE, free_port
from nginx import PAGE, batching, certificate, server
from nginx_scripts import choose, load, on_certificate
from nginx_site import require_openssl
from tls_client import ALERT_RECORD, KINDS, connect, context, dial, get, say_hello, visit

pytest_plugins = ["nginx_fixtures", "cooperative_fixtures"]

YIELD = "ngx.sleep(0.001)"


@pytest.fixture
def lua():
    return load("ndk_http", "ngx_http_lua")


@pytest.fixture(scope="module")
def root(module_folder):
    return Authority(module_folder)


@pytest.fixture(scope="module")
def members(root, small_family):
    return [root.issue_member(member) for member in small_family]


@pytest.fixture
def lines(open_daemon, members):
    return batching(open_daemon.socket, members)


def exponents(port, *trusted):
    return [visit(port, context(*trusted, kind=kind)).exponent for kind in KINDS]


@pytest.mark.parametrize("names", ["fixed", "variable"])
@pytest.mark.parametrize(
    "block",
    [
        on_certificate("return ngx.exit(ngx.ERROR)"),
        on_certificate(YIELD, "return ngx.exit(ngx.ERROR)"),
        "ssl_client_hello_by_lua_block { return ngx.exit(ngx.ERROR) }",
    ],
)
def test_lua_refuses_a_client(start_nginx, lua, open_daemon, members, root, block, names):
    port = free_port()
    suffix = "$ssl_client_serial" if names == "variable" else ""
    pair = SimpleNamespace(crt=f"{members[0].crt}{suffix}", ref=members[0].ref)
    # nginx calls any callback's refusal critical.
    site = server(port, batching(open_daemon.socket, [pair]), block)
    start_nginx(main=lua, http=site, log_level="alert")
    for kind in KINDS:
        with pytest.raises(ssl.SSLError, match="(?i)alert"):
            visit(port, context(root.crt, kind=kind))


def test_family_rotates_after_lua_has_yielded(start_nginx, lua, lines, root):
    port = free_port()
    block = on_certificate(YIELD, 'ngx.log(ngx.WARN, "lua has run")')
    started = start_nginx(main=lua, http=server(port, lines, block))
    assert exponents(port, root.crt) == [3, 5, 7]
    assert started.log().count("lua has run") == 3


@pytest.mark.parametrize("pause", ["", YIELD])
def test_lua_chooses_a_real_key(start_nginx, lua, members, ordinary_key, folder, pause):
    port = free_port()
    block = on_certificate(pause, choose(ordinary_key.crt, ordinary_key.key))
    start_nginx(main=lua, http=server(port, batching(folder / "absent.sock", members), block))
    assert exponents(port, ordinary_key.crt) == [65537] * 3


@pytest.mark.parametrize("pause", ["", YIELD])
@pytest.mark.parametrize("configured", ["family", "real key"])
def test_lua_chooses_a_reference(
    start_nginx, lua, open_daemon, lines, members, root, ordinary_key, configured, pause
):
    port = free_port()
    real = certificate(ordinary_key.crt, ordinary_key.key)
    start_nginx(
        main=lua,
        http=f'batchrsa_socket "{open_daemon.socket}";'
        + server(
            port,
            lines if configured == "family" else real,
            on_certificate(pause, choose(members[1].crt, members[1].ref)),
        ),
    )
    assert exponents(port, root.crt) == [5, 5, 5]


def test_full_worker_still_serves_the_real_key_that_lua_chooses(
    start_nginx, lua, members, root, ordinary_key, folder
):
    lines = batching(folder / "absent.sock", members) + "batchrsa_max_waiting 1;"
    real, reference, plain = free_port(), free_port(), free_port()
    started = start_nginx(
        main=lua,
        http=f"{lines} batchrsa_timeout 10m;"
        + server(real, on_certificate(YIELD, choose(ordinary_key.crt, ordinary_key.key)))
        + server(reference, on_certificate(YIELD, choose(members[1].crt, members[1].ref)))
        + f"server {{ listen 127.0.0.1:{plain}; return 200 $batchrsa_waiting; }}",
    )
    with say_hello(reference), dial(plain) as counter:
        started.wait_for(lambda: get(counter) == "1", "a waiting handshake")
        assert exponents(real, ordinary_key.crt) == [65537] * 3
        assert "[error]" not in started.log()
        for kind in KINDS:
            with say_hello(reference, kind) as refused:
                # With no ServerHello before it, so with no key exchange.
                assert refused.recv(1) == ALERT_RECORD
    started.wait_for_log("batchrsa_max_waiting")


def test_cooperating_client_gets_the_modes_that_fit_luas_choice(
    start_nginx, lua, helped_daemon, family, ordinary_key
):
    lines = batching(helped_daemon.socket, [family[0]]) + one_certificate(family) + PUZZLES_ON
    scripts = {
        "own": YIELD,
        "reference": choose(family[1].crt, family[1].ref),
        "real": choose(ordinary_key.crt, ordinary_key.key),
    }
    ports = {name: free_port() for name in scripts}
    servers = [server(ports[name], lines, on_certificate(scripts[name])) for name in scripts]
    start_nginx(main=LOAD_MODULE + lua, http="".join(servers))
    clients = {name: Client(port).prepare() for name, port in ports.items()}
    assert {name: client.terms.modes for name, client in clients.items()} == {
        "own": ONE_CERTIFICATE | PUZZLES,
        "reference": PUZZLES,
        "real": 0,
    }
    assert [client.finish() for client in clients.values()] == [None] * 3


@pytest.mark.parametrize("phase", ["client_hello", "session_fetch"])
def test_early_yield_fares_as_in_a_stock_nginx(
    start_nginx, lua, lines, members, small_family, root, phase
):
    """Whether these may yield depends on nginx's patches."""
    block = f"""ssl_session_tickets off; ssl_session_store_by_lua_block {{ return }}
        ssl_{phase}_by_lua_block {{ {YIELD} }}"""

    def outcome(module):
        port = free_port()
        pair = lines if module else certificate(members[0].crt, small_family[0].key)
        start_nginx(module=module, main=lua, http=block + server(port, pair), log_level="alert")
        tls = context(root.crt, kind="ecdhe")
        try:
            return visit(port, tls, session=visit(port, tls).session).page
        except OSError as failure:
            return type(failure)

    assert outcome(module=True) == outcome(module=False)


def test_lua_keeps_the_sessions(start_nginx, lua, lines, root):
    port = free_port()
    store = """
        lua_shared_dict sessions 1m;
        ssl_session_tickets off;
        ssl_session_store_by_lua_block {
            local session = require "ngx.ssl.session"
            ngx.shared.sessions:set(session.get_session_id(), session.get_serialized_session())
        }
        ssl_session_fetch_by_lua_block {
            local session = require "ngx.ssl.session"
            local known = ngx.shared.sessions:get(session.get_session_id())
            if known then session.set_serialized_session(known) end
        }
    """
    start_nginx(main=lua, http=store + server(port, lines))
    for kind in ("ecdhe", "key-exchange"):
        tls = context(root.crt, kind=kind)
        assert visit(port, tls, session=visit(port, tls).session).resumed


@pytest.fixture(scope="module")
def spy(module_folder):
    return nginx.build_preload(Path(__file__).with_name("stack_spy.c"), module_folder)


@pytest.mark.parametrize("scripts", [False, True])
@pytest.mark.parametrize("tickets", ["on", "off"])
@require_openssl("fibers")
def test_only_the_module_runs_on_fibers(
    request, start_nginx, spy, open_daemon, lines, members, root, folder, tickets, scripts
):
    client = root.issue_ecdsa("client")
    (folder / "tickets.key").write_bytes(bytes(range(80)))
    common = f"""
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_session_tickets {tickets};
        ssl_session_ticket_key {folder}/tickets.key;
        ssl_client_certificate {root.crt};
        ssl_verify_client optional;
    """
    blocks = on_certificate(YIELD) + "ssl_client_hello_by_lua_block { return }"
    sessions = "ssl_session_store_by_lua_block { return } ssl_session_fetch_by_lua_block { return }"
    pair = SimpleNamespace(crt=f"{members[0].crt}$ssl_client_serial", ref=members[0].ref)
    variable = batching(open_daemon.socket, [pair])
    ports = [free_port() for _ in range(4)]
    started = start_nginx(
        env=spy,
        main=request.getfixturevalue("lua") if scripts else "",
        http=f"{common} ssl_session_cache shared:http:1m; {sessions if scripts else ''}"
        + server(ports[0], lines, blocks if scripts else "")
        + server(ports[1], variable, "ssl_early_data on;"),
        stream=f"""{common} ssl_session_cache shared:stream:1m; ssl_alpn http/1.1;
            server {{ listen 127.0.0.1:{ports[2]} ssl; {lines} return hello; }}
            server {{ listen 127.0.0.1:{ports[3]} ssl; {variable} return hello; }}
        """,
    )
    for kind in KINDS:
        for with_certificate in (False, True):
            tls = context(root.crt, kind=kind)
            tls.set_alpn_protocols(["http/1.1"])
            if with_certificate:
                tls.load_cert_chain(client.crt, client.ref)
            for port in ports[:2]:
                assert visit(port, tls, session=visit(port, tls).session).page == PAGE
            for port in ports[2:]:
                with connect(port, tls) as connection:
                    assert connection.recv(5) == b"hello"
    callers = {Path(path).name for path in re.findall("on a fiber: (.*)", started.log())}
    assert callers == {NGINX_MODULE.name}


def test_quickjs_names_the_files(start_nginx, open_daemon, lines, members, root, folder):
    """QuickJS throws if it runs on another stack than the one that it began on."""
    module = load("ngx_http_js")
    if b"QuickJS" not in (nginx.modules_folder() / "ngx_http_js_module.so").read_bytes():
        pytest.skip("this njs has no QuickJS")
    ecdsa = root.issue_ecdsa()
    script = folder / "names.js"
    script.write_text(
        f"export default {{ rsa: () => '{members[1].crt}', ecdsa: () => '{ecdsa.crt}' }};"
    )
    reference, real = free_port(), free_port()
    plain = {"$rsa": free_port(), "$ec": free_port()}

    def named_by(variable, key):
        return (
            certificate(variable, key)
            + f"listen 127.0.0.1:{plain[variable]}; return 200 {variable};"
        )

    start_nginx(
        main=module,
        http=f"js_engine qjs; js_import {script}; js_set $rsa names.rsa; js_set $ec names.ecdsa;"
        + server(free_port(), lines)
        + server(reference, batching(open_daemon.socket, []), named_by("$rsa", members[1].ref))
        + server(real, named_by("$ec", ecdsa.ref)),
    )
    # A plain request makes the engine that the server's handshakes then reuse.
    for port in plain.values():
        with dial(port) as connection:
            assert get(connection).endswith(".crt")
    assert visit(real, context(root.crt)).page == str(ecdsa.crt)
    assert exponents(reference, root.crt) == [5, 5, 5]
