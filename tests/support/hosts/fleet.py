"""Two key servers and a web server's HAProxy on loopback, from the configs in conf/."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness import BATCHRSA, ROOT, Argument, Daemon, Process, accepts, free_port, run

GUIDE = ROOT / "docs/key-servers.md"


class Haproxy(Process):
    """A shipped config, without what needs root."""

    def __init__(
        self, folder: Path, name: str, config: str, changes: Mapping[str, str], address: Path | int
    ) -> None:
        text = (ROOT / "conf" / config).read_text()
        text = re.sub(r"^ +(chroot|user|group|stats socket) .*\n", "", text, flags=re.M)
        if os.geteuid() == 0:  # HAProxy 3.5 and later chroot by default
            text = text.replace("\nglobal\n", "\nglobal\n    chroot /\n")
        text = re.sub(r"maxconn \d+", "maxconn 200\n    nbthread 1", text)
        files = {"/etc/haproxy/batchrsa.pem": f"{folder}/{name}.pem", "/dev/log": "stderr"}
        files["/etc/haproxy/batchrsa-ca.crt"] = f"{folder}/ca.crt"
        for shipped, ours in {**files, **changes}.items():
            assert shipped in text, shipped
            text = text.replace(shipped, ours)
        path = folder / f"{name}.cfg"
        path.write_text(text)
        self.address = address
        super().__init__("haproxy", "-db", "-f", path, log_path=folder / f"{name}-haproxy.log")

    def ready(self) -> bool:
        return accepts(self.address)


class KeyServer:
    def __init__(
        self, folder: Path, name: str, keys: Sequence[Path], options: Sequence[Argument]
    ) -> None:
        self.name = name
        self.port = free_port()
        uid, proxy = os.geteuid(), folder / f"{name}-proxy.sock"
        config = f"proxy-socket = {proxy}\nproxy-user = {uid}\n"
        config += f"[family web]\nclients = web1\nusers = {uid}\n"
        config += "".join(f"keys = {path}\n" for path in keys)
        self.daemon = Daemon(folder, *options, config=config, name=name)
        changes = {"ADDRESS:9754": f"127.0.0.1:{self.port}", " /batchrsa.sock": f" {proxy}"}
        self.haproxy = Haproxy(folder, name, "haproxy-key-server.cfg", changes, self.port)


class Fleet:
    """Clients use `socket`. `route` gives the port through which to reach a key server's."""

    def __init__(
        self,
        folder: Path,
        keys: Sequence[Path],
        *options: Argument,
        route: Callable[[int], int] = int,
        check_timeout: str = "",
    ) -> None:
        run("sh", "-ec", GUIDE.read_text().split("```sh\n")[1].split("```")[0], cwd=folder)
        self.folder = folder
        self.socket = folder / "batchrsa.sock"
        self.servers = [KeyServer(folder, name, keys, options) for name in ("key1", "key2")]
        changes = {
            "/run/batchrsa/": f"{folder}/",
            "user root group batchrsa mode 660": "mode 666",
            " user root": "",
            "192.0.2.11:9754": f"127.0.0.1:{route(self.servers[0].port)}",
            "192.0.2.12:9754": f"127.0.0.1:{route(self.servers[1].port)}",
        }
        if check_timeout:
            for step in ("connect", "check"):
                changes[f"timeout {step} 500ms"] = f"timeout {step} {check_timeout}"
        self.front = Haproxy(folder, "web1", "haproxy-web-server.cfg", changes, self.socket)

    def is_up(self, server: KeyServer) -> bool:
        """As the web server's HAProxy last said."""
        states = re.findall(rf"key-servers/{server.name} is (UP|DOWN)", self.front.log())
        return states[-1:] != ["DOWN"]

    def compare(self) -> tuple[int, str]:
        sockets = (self.folder / f"{server.name}.server" for server in self.servers)
        result = run(BATCHRSA, "compare", "--timeout", "5s", *sockets, check=False)
        return result.returncode, result.text + result.stderr

    def __enter__(self) -> Fleet:
        with contextlib.ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server.daemon)
                stack.enter_context(server.haproxy)
            stack.enter_context(self.front)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()
