"""A daemon that can be made to hang, and an nginx that tells how many handshakes wait for it."""

import itertools
import mmap
import re
import signal
import ssl
from pathlib import Path

import pytest
from authority import Authority
from harness import Daemon, free_port, wait_until
from nginx import OPEN_SOCKET, PAGE, batching, server, uses_aws_lc
from tls_client import KINDS, Handshake, context, dial, get, visit

PATIENT = "batchrsa_timeout 10m;"
FIBER_GUARD_AND_STACK = (("---p", 64 * 1024), ("rw-p", 256 * 1024))


def require_openssl(feature):
    """Returns a mark that skips a test of `feature` if nginx uses AWS-LC."""
    return pytest.mark.skipif(uses_aws_lc(), reason=f"nginx on AWS-LC has no {feature}")


class Site:
    """A daemon and an nginx. The plain port tells how many handshakes wait."""

    def __init__(self, folder, family, start_nginx):
        self.root = Authority(folder)
        self.members = [self.root.issue_member(member) for member in family]
        self.daemon = Daemon(folder, *OPEN_SOCKET, keys=[family.private])
        self.port, self.stream_port, self.plain_port = free_port(), free_port(), free_port()
        self.contexts = [context(self.root.crt, kind=kind) for kind in KINDS]
        self.tls = self.contexts[0]
        self._start_nginx = start_nginx

    def start(self, *lines, http="", stream="", streams="", daemon=True, **how):
        if daemon:
            self.daemon.start()
        settings = batching(self.daemon.socket, self.members) + "".join(lines)
        plain = f"server {{ listen 127.0.0.1:{self.plain_port}; return 200 $batchrsa_waiting; }}"
        self.nginx = self._start_nginx(
            http=server(self.port, settings) + plain + http,
            stream=f"""server {{
                listen 127.0.0.1:{self.stream_port} ssl;
                ssl_protocols TLSv1.2 TLSv1.3;
                {settings} {stream}
                return hello;
            }} {streams}""",
            **how,
        )

    def patient_server(self, port):
        """For `http`: it shares the workers' connection to the daemon, but not their timeout."""
        return server(port, batching(self.daemon.socket, self.members), PATIENT)

    def waiting(self):
        with dial(self.plain_port) as connection:
            return int(get(connection))

    def wait_for_waiting(self, count):
        self.nginx.wait_for(lambda: self.waiting() == count, f"{count} waiting handshakes")

    def hang_daemon(self):
        self.daemon.suspend()

    def wake_daemon(self):
        self.daemon.signal(signal.SIGCONT)

    def paused_handshakes(self):
        """One of each kind in http and in stream, all waiting for the daemon."""
        clients = []
        for port in (self.port, self.stream_port):
            clients += [Handshake(port, tls) for tls in self.contexts]
            clients[-1].next_flight()
        self.wait_for_waiting(len(clients))
        return clients

    def fibers(self):
        """The stacks that the worker has mapped, each above its guard, and their resident KB."""
        maps = Path(f"/proc/{self.nginx.worker}/smaps").read_text()
        spans = re.findall(r"^(\w+)-(\w+) (....) .*?^Rss: *(\d+)", maps, re.MULTILINE | re.DOTALL)
        shapes = [(mode, int(end, 16) - int(start, 16)) for start, end, mode, _ in spans]
        return {
            span[0]: int(span[3])
            for span, pair in zip(spans[1:], itertools.pairwise(shapes), strict=True)
            if pair == FIBER_GUARD_AND_STACK
        }

    def wait_for_idle_fibers(self):
        page = mmap.PAGESIZE // 1024
        wait_until(
            lambda: max(self.fibers().values(), default=0) <= page, "idle stacks to be emptied"
        )

    def errors(self):
        return [line for line in self.nginx.log().splitlines() if "[error]" in line]

    def assert_serves(self, port=None):
        assert [visit(port or self.port, tls).page for tls in self.contexts] == [PAGE] * 3


def assert_fails(client):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        client.finish()
