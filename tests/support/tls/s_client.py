"""Runs `openssl s_client` in the background, over TCP or QUIC."""

import functools
import os
import re
import subprocess
import tempfile

from harness import PATIENCE, run
from nginx import build_options

# BATCHRSA_OPENSSL names an `openssl` command other than the one in PATH.
OPENSSL = os.environ.get("BATCHRSA_OPENSSL", "openssl")
QUIC_OPTIONS = ("-quic", "-alpn", "h3")


@functools.cache
def has_quic():
    """Whether both nginx and the openssl command support QUIC."""
    return (
        "http_v3_module" in build_options() and "-quic" in run(OPENSSL, "s_client", "-help").stderr
    )


class SClient:
    """A client that verifies the server against `ca_file`. Leaving the `with` block kills it."""

    def __init__(self, port, ca_file, *options):
        command = (
            *(OPENSSL, "s_client", "-connect", f"127.0.0.1:{port}", "-servername", "localhost"),
            *("-CAfile", ca_file, "-verify_return_error", "-msg", *options),
        )
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

    def read_output(self):
        return os.pread(self._output.fileno(), 1 << 20, 0).decode(errors="replace")

    def has_exited(self):
        return self._process.poll() is not None

    def list_sent_messages(self):
        """Returns the types of the handshake messages sent, such as "ClientHello"."""
        return re.findall(r">>> .*, Handshake .*, (\w+)", self.read_output())

    def finish(self, request=b""):
        """Sends `request`, closes standard input and returns the exit status."""
        self._process.communicate(request, timeout=PATIENCE)
        return self._process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._process, self._output:
            self._process.kill()
