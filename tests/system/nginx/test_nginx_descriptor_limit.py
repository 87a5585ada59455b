"""A worker reaches the daemon even if a client has taken its last descriptor."""

import contextlib

import harness
import pytest
from harness import Daemon, free_port
from nginx import OPEN_SOCKET, PAGE, certificate, server
from tls_client import connect, context, dial, get

pytest_plugins = ["nginx_fixtures"]

DESCRIPTOR_LIMIT = 32


@pytest.mark.parametrize("socket_source", ["directive", "reference"])
def test_first_connect_and_reconnect_need_no_free_descriptor(
    folder, family, start_nginx, socket_source
):
    daemon = Daemon(folder, *OPEN_SOCKET, keys=[family.private])
    crt, ref = family[0].crt, family[0].ref
    directive = f'batchrsa_socket "{daemon.socket}";'
    if socket_source == "reference":
        ref, directive = folder / "key.ref", ""
        ref.write_bytes(daemon.cli("keyref", crt).stdout)
    port, plain_port = free_port(), free_port()
    started = start_nginx(
        descriptor_limit=DESCRIPTOR_LIMIT,
        http=server(port, "batchrsa on;", directive, certificate(crt, ref))
        + f"server {{ listen 127.0.0.1:{plain_port}; return 200 idle; }}",
    )

    with contextlib.ExitStack() as connections:

        def open_idle_connection():
            connection = connections.enter_context(dial(plain_port))
            assert get(connection) == "idle"
            return connection

        def count_free_descriptors():
            return DESCRIPTOR_LIMIT - harness.descriptors(started.worker)

        first_connection = open_idle_connection()
        for _ in range(2):
            # The response shows that the worker has handled the previous daemon's exit.
            assert get(first_connection) == "idle"
            while count_free_descriptors() > 1:
                open_idle_connection()
            with daemon, connect(port, context(crt)) as connection:
                assert get(connection) == PAGE
                assert count_free_descriptors() == 0
            started.wait_for(count_free_descriptors, "the TLS connection to close")
