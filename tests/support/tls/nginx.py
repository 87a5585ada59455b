"""Runs a real nginx with the module, for the system tests and the benchmarks.

    port = free_port()
    site = server(port, batching(daemon.socket, family))
    with Nginx(folder, http=site) as nginx:
        ...
        nginx.reload(http=another_site)

Under root the workers run as nobody, so the daemon needs `OPEN_SOCKET` among its options.
BATCHRSA_NGINX names an nginx other than the one in PATH, and BATCHRSA_NGINX_BUILD the build
directory of its module, if that is not BATCHRSA_BUILD.
"""

import contextlib
import functools
import grp
import os
import pwd
import re
import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import harness
from harness import NGINX_BUILD, NGINX_MODULE, Environment, Process, Result, run

NGINX = os.environ.get("BATCHRSA_NGINX", "nginx")
OPEN_SOCKET = ("--socket-mode", "0666")
PAGE = "hello\n"


class Pair(Protocol):
    @property
    def crt(self) -> Path: ...

    @property
    def ref(self) -> Path: ...


@functools.cache
def build_options(program: str | Path = NGINX) -> str:
    return run(program, "-V").stderr


def version(program: str | Path = NGINX) -> tuple[int, ...]:
    found = re.search(r"nginx/(\d+)\.(\d+)\.(\d+)", build_options(program))
    assert found, build_options(program)
    return tuple(map(int, found.groups()))


def uses_aws_lc() -> bool:
    return "AWS-LC" in build_options()


def is_sanitized() -> bool:
    """Whether nginx's process has ASan's allocator, which retains freed memory."""
    return NGINX_BUILD.name == "asan" or "-fsanitize" in build_options()


@functools.cache
def _find_asan_runtime() -> str:
    """Returns the library that an uninstrumented nginx must preload for the module, or ""."""
    if NGINX_BUILD.name != "asan" or "-fsanitize" in build_options():
        return ""
    found = re.search(r"libasan\S* => (\S+)", run("ldd", NGINX_MODULE).text)
    assert found, f"{NGINX_MODULE} does not link libasan"
    return found[1]


def _add_asan_runtime(env: Environment) -> Environment:
    if not (runtime := _find_asan_runtime()):
        return env
    # nginx does not free its last cycle when it exits, and all modules export the same names.
    options = "detect_leaks=0:detect_odr_violation=0"
    preload = f"{runtime} {env.get('LD_PRELOAD', '')}"
    return {"ASAN_OPTIONS": options, **env, "LD_PRELOAD": preload}


def modules_folder() -> Path:
    found = re.search(r"--modules-path=(\S+)", build_options())
    return Path(found[1] if found else "modules")


def load_protocol(name: str) -> str:
    """The line that loads stream or mail, where it is a dynamic module."""
    if f"--with-{name}=dynamic" not in build_options():
        return ""
    return f"load_module {modules_folder()}/ngx_{name}_module.so;"


def build_preload(source: Path, output_directory: Path) -> Environment:
    """Compiles `source` and returns the environment that preloads it into nginx."""
    library = output_directory / f"{source.stem}.so"
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library)
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}


def certificate(crt: Path | str, key: Path | str) -> str:
    return f'ssl_certificate "{crt}";\nssl_certificate_key "{key}";\n'


def batching(socket: Path, members: Iterable[Pair]) -> str:
    """A server's lines for these certificates and references."""
    pairs = "".join(certificate(member.crt, member.ref) for member in members)
    return f'batchrsa on;\nbatchrsa_socket "{socket}";\n{pairs}'


def server(port: int, *lines: str, listen: str = "", page: str = PAGE) -> str:
    """An HTTPS server that answers every request with `page`, which may hold variables."""
    body = "\n".join(lines)
    return f"""
        server {{
            listen 127.0.0.1:{port} ssl {listen};
            ssl_protocols TLSv1.2 TLSv1.3;
            {body}
            location / {{ return 200 "{page}"; }}
        }}
    """


class Nginx(Process):
    """A master in the foreground and its workers, with every file of theirs in `folder`/`name`.

    `http`, `stream`, `mail`, `events` and `main` are the text inside those contexts. With `module`
    off it is a stock nginx; `stream_first` loads stream and mail before it. `log()` is the error
    log.
    """

    TROUBLE = re.compile(r".*\[(alert|crit)\].*")

    def __init__(
        self,
        folder: Path,
        *,
        name: str = "nginx",
        workers: int = 1,
        connections: int = 1024,
        descriptor_limit: int | None = None,
        log_level: str = "info",
        env: Environment | None = None,
        program: str | Path = NGINX,
        module_path: Path = NGINX_MODULE,
        **contexts: str | bool,
    ) -> None:
        self._program = program
        self._module_path = module_path
        self.prefix = folder / name
        self.prefix.mkdir(exist_ok=True)
        self.config_path = self.prefix / "nginx.conf"
        self.worker_count = workers
        self._connections = connections
        self._descriptor_limit = descriptor_limit or connections + 64
        self._log_level = log_level
        self._contexts: dict[str, str | bool] = {"module": True}
        self.configure(**contexts)
        command = (program, "-p", self.prefix, "-e", "stderr", "-c", self.config_path)
        env = _add_asan_runtime(env or {})
        super().__init__(*command, log_path=self.prefix / "error.log", env=env)

    def configure(self, **contexts: str | bool) -> None:
        """Replaces the named contexts in the file, and keeps the others."""
        known = {"module", "stream_first", "main", "events", "http", "stream", "mail"}
        assert set(contexts) <= known, contexts
        self._contexts |= contexts
        self.config_path.write_text(self._config())

    def _config(self) -> str:
        given = self._contexts
        group = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        options = build_options(self._program)
        temporary = [kind for kind in kinds if f"--without-http_{kind}_" not in options]
        protocols = [name for name in ("stream", "mail") if given.get(name)]
        modules = [
            f'load_module "{self._module_path}";' if given["module"] else "",
            *map(load_protocol, protocols),
        ]
        lines = [
            *(reversed(modules) if given.get("stream_first") else modules),
            given.get("main", ""),
            f"user nobody {group};" if os.geteuid() == 0 else "",
            "daemon off;",
            "pid nginx.pid;",
            f"error_log stderr {self._log_level};",
            f"worker_processes {self.worker_count};",
            f"worker_rlimit_nofile {self._descriptor_limit};",
            f"events {{ worker_connections {self._connections}; {given.get('events', '')} }}",
            "http {",
            "access_log off;",
            *(f"{kind}_temp_path temporary;" for kind in temporary),
            given.get("http", ""),
            "}",
            *(f"{name} {{\n{given[name]}\n}}" for name in protocols),
        ]
        return "".join(f"{line}\n" for line in lines if line)

    def test_config(self, check: bool = True) -> Result:
        """Runs `nginx -t`; its messages are in `stderr`."""
        return run(*self.command, "-t", check=check, env=self.env)

    def _titles(self) -> dict[int, str]:
        titles = {}
        with contextlib.suppress(OSError):
            for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
                with contextlib.suppress(OSError):
                    titles[int(pid)] = Path(f"/proc/{pid}/cmdline").read_text().strip("\0 ")
        return titles

    def workers(self) -> set[int]:
        """The workers that take new connections."""
        return {pid for pid, title in self._titles().items() if title.endswith("worker process")}

    @property
    def worker(self) -> int:
        (pid,) = self.workers()
        return pid

    def ready(self) -> bool:
        return len(self.workers()) == self.worker_count

    def reload(self, **contexts: str | bool) -> None:
        """Runs `nginx -s reload`, and waits until only new workers take connections."""
        self.configure(**contexts)
        old = self.workers()
        run(*self.command, "-s", "reload", env=self.env)
        self.wait_for(lambda: self.ready() and not old & self.workers(), "new workers")

    def wait_for_old_workers(self) -> None:
        self.wait_for(lambda: len(self._titles()) == self.worker_count, "old workers to exit")

    def cpu_seconds(self) -> float:
        """Of the master and the present workers."""
        return sum(map(harness.cpu_seconds, [self.pid, *self.workers()]))

    def kill(self) -> None:
        for pid in self._titles():
            os.kill(pid, signal.SIGKILL)
        super().kill()

    def close(self) -> None:
        """Fails if a worker crashed, or nginx logged anything else of that gravity."""
        super().close()
        if self.log_path.exists() and (trouble := self.TROUBLE.search(self.log())):
            raise AssertionError(f"nginx logged: {trouble[0]}")
