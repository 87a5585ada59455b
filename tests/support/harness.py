"""Runs the built programs, for the system tests and the benchmarks.

BATCHRSA_BUILD names the build folder, so the same tests run on sanitizer builds. A sanitizer's
report in the output of any program started here is an error.
"""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BATCHRSA_BUILD", "build")
SANITIZED = BUILD.name in ("asan", "tsan")  # whose allocators hold on to freed memory
BATCHRSAD = BUILD / "bin/batchrsad"
BATCHRSA = BUILD / "bin/batchrsa"
LOADGEN = BUILD / "bin/batchrsa-loadgen"
LIB = BUILD / "lib"
PROVIDER = LIB / "ossl-modules/batchrsa.so"
PKCS11_MODULE = LIB / "pkcs11/batchrsa.so"
NGINX_BUILD = ROOT / os.environ.get("BATCHRSA_NGINX_BUILD", BUILD)
NGINX_MODULE = NGINX_BUILD / "lib/nginx/ngx_http_batchrsa_module.so"

# Limits only end a test that has already failed, so they allow for a very busy machine.
PATIENCE = 120.0

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

Argument = str | int | float | os.PathLike[str]
Environment = Mapping[str, Argument]

# Debian leaves nginx and haproxy out of an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin:/sbin"
os.environ.pop("BATCHRSA_SOCKET", None)


def environment(extra: Environment | None = None) -> dict[str, str]:
    return {**os.environ, **{name: str(value) for name, value in (extra or {}).items()}}


def assert_no_sanitizer_report(output: str) -> None:
    if report := SANITIZER_REPORT.search(output):
        raise AssertionError(f"sanitizer report:\n{output[max(0, report.start() - 200) :]}")


@dataclass(frozen=True)
class Result:
    """A finished command. `stdout` is bytes; `text` is the same, decoded."""

    returncode: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.stdout)


def run(
    *command: Argument,
    input: bytes = b"",
    check: bool = True,
    env: Environment | None = None,
    timeout: float = PATIENCE,
    **popen: Any,
) -> Result:
    """Runs a command to its end. `env` adds to the environment; `popen` is cwd, user and such."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=input,
        capture_output=True,
        check=False,
        env=environment(env),
        timeout=timeout,
        **popen,
    )
    result = Result(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    assert_no_sanitizer_report(result.stderr)
    if check and result.returncode != 0:
        raise AssertionError(
            f"{' '.join(words)} exited with {result.returncode}\n"
            f"{result.text[-2000:]}{result.stderr[-4000:]}"
        )
    return result


def wait_until[T](
    condition: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE
) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


@contextlib.contextmanager
def short_folder() -> Iterator[Path]:
    """A temporary folder that other users can enter, with a path short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="brsa-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


# A process claims a port by locking that byte of a file that every user may open.
_claims = os.open("/dev/zero", os.O_WRONLY)
_untried_ports = iter(range(10000, 32768))  # below those that the kernel hands out


def free_port() -> int:
    """A loopback TCP port that nothing listens on, and that no other test will be given."""
    for port in _untried_ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


def accepts(address: Path | int) -> bool:
    """Whether something listens on this Unix socket or loopback port."""
    with socket.socket(socket.AF_INET if isinstance(address, int) else socket.AF_UNIX) as probe:
        target = ("127.0.0.1", address) if isinstance(address, int) else str(address)
        return probe.connect_ex(target) == 0


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads, without /proc's 10 ms rounding."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def resident_bytes(pid: int, peak: bool = False) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in lines)
    return int(fields["VmHWM" if peak else "VmRSS"].split()[0]) * 1024


def descriptors(pid: int) -> int:
    """The number of open descriptors. Only root may count those of the undumpable daemon."""
    return len(os.listdir(f"/proc/{pid}/fd"))


class Process:
    """A program in the background, its output appended to a file. `with` starts and stops it."""

    def __init__(
        self, *command: Argument, log_path: Path, env: Environment | None = None, **popen: Any
    ) -> None:
        self.command = [str(word) for word in command]
        self.log_path = log_path
        self.env = env
        self._popen_options = popen
        self._child: subprocess.Popen[bytes] | None = None

    def ready(self) -> bool:
        """Servers override this with the condition that start() waits for."""
        return True

    def start(self, wait: bool = True) -> Self:
        assert not self.running, "already running"
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(self.env),
                **self._popen_options,
            )
        if wait:
            try:
                self.wait_for(self.ready, "it to be ready")
            except BaseException:
                self.kill()
                raise
        return self

    @property
    def child(self) -> subprocess.Popen[bytes]:
        assert self._child is not None, "not started"
        return self._child

    @property
    def pid(self) -> int:
        return self.child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def log(self) -> str:
        """All that it has printed, over every start."""
        return self.log_path.read_text(errors="replace")

    def wait_for[T](self, condition: Callable[[], T | None], what: str) -> T:
        """Like wait_until, but fails at once, with the log, if the program ends."""

        def check() -> T | None:
            was_running = self.running
            value = condition()
            if not value and not was_running:
                raise AssertionError(
                    f"{self.command[0]} exited with {self.child.returncode} "
                    f"while we waited for {what}:\n{self.log()[-4000:]}"
                )
            return value

        return wait_until(check, f"{self.command[0]}: {what}")

    def wait_for_log(self, text: str, count: int = 1) -> None:
        self.wait_for(lambda: self.log().count(text) >= count, f"{text!r} in its log")

    def signal(self, number: int) -> None:
        self.child.send_signal(number)

    def suspend(self) -> None:
        """Returns once it has stopped. SIGCONT lets it go on."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def wait(self, timeout: float = PATIENCE) -> int:
        """Waits for the end and returns the exit status, negative for a signal."""
        try:
            status = self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
            raise
        assert_no_sanitizer_report(self.log())
        return status

    def stop(self) -> int:
        """Sends SIGTERM, also to a program that a test has suspended, and waits."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def resident_bytes(self, peak: bool = False) -> int:
        return resident_bytes(self.pid, peak)

    def descriptors(self) -> int:
        return descriptors(self.pid)

    def close(self) -> None:
        if self._child is not None:
            self.stop()

    def __enter__(self) -> Self:
        return self if self.running else self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()


class Daemon(Process):
    """batchrsad with its socket, log and config in `folder`.

    `config` is the text of its config file, which a test may rewrite at `config_path`. `prefix`
    is a command that execs the daemon, such as prlimit or taskset.
    """

    CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

    def __init__(
        self,
        folder: Path,
        *options: Argument,
        keys: Sequence[Path] = (),
        config: str = "",
        name: str = "batchrsad",
        prefix: Sequence[Argument] = (),
        program: Path = BATCHRSAD,
        env: Environment | None = None,
        **popen: Any,
    ) -> None:
        self.socket = folder / f"{name}.sock"
        self.config_path = folder / f"{name}.conf"
        self.config_path.write_text(config)
        command = [*prefix, program, "-c", self.config_path, "--socket", self.socket, *options]
        for path in keys:
            command += ["--keys", path]
        super().__init__(*command, log_path=folder / f"{name}.log", env=env, **popen)

    def ready(self) -> bool:
        return accepts(self.socket)

    def cli(self, subcommand: str, *options: Argument, **how: Any) -> Result:
        """Runs `batchrsa SUBCOMMAND` against this daemon."""
        return run(BATCHRSA, subcommand, "--socket", self.socket, *options, **how)

    def status(self) -> Any:
        return self.cli("status", "--json").json()

    def loadgen(self, *options: Argument, **how: Any) -> Any:
        """Runs the load generator against this daemon and returns its JSON."""
        return run(LOADGEN, "--socket", self.socket, "--json", *options, **how).json()

    def close(self) -> None:
        super().close()
        if self._child is not None and -self._child.returncode in self.CRASHES:
            raise AssertionError(f"batchrsad crashed:\n{self.log()[-4000:]}")


@dataclass(frozen=True)
class Member:
    exponent: int
    key: Path
    csr: Path
    crt: Path
    ref: Path


@dataclass(frozen=True)
class Family:
    """A folder written by `batchrsa keygen`. Iterating gives the members, by exponent."""

    folder: Path

    @property
    def private(self) -> Path:
        return self.folder / "private"

    @property
    def public(self) -> Path:
        return self.folder / "public"

    @functools.cached_property
    def members(self) -> list[Member]:
        exponents = sorted(int(key.stem[1:]) for key in self.private.glob("e*.key"))
        return [
            Member(
                exponent,
                key=self.private / f"e{exponent}.key",
                csr=self.public / f"e{exponent}.csr",
                crt=self.public / f"e{exponent}.crt",
                ref=self.public / f"e{exponent}.ref",
            )
            for exponent in exponents
        ]

    def __iter__(self) -> Iterator[Member]:
        return iter(self.members)

    def __getitem__(self, index: int) -> Member:
        return self.members[index]

    def copy(self, folder: Path) -> Family:
        return Family(Path(shutil.copytree(self.folder, folder)))


@dataclass(frozen=True)
class OrdinaryKey:
    """A key made by OpenSSL, with its public key and a self-signed certificate."""

    key: Path
    pub: Path
    crt: Path


class KeyStore:
    """Makes each key once. What it returns is shared: copy it before changing it.

    Calls that differ only in `name` give different keys. The references of a family record the
    default socket, so their users need BATCHRSA_SOCKET or batchrsa_socket.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def family(
        self,
        bits: int = 2048,
        count: int = 8,
        min_exponent: int = 65537,
        primes: int = 2,
        name: str = "localhost",
    ) -> Family:
        folder = self.folder / f"family-{name}-{bits}-{primes}-{count}-{min_exponent}"
        if not folder.exists():
            run(
                *(BATCHRSA, "keygen", "--out", folder, "--name", name, "--self-signed"),
                *("--bits", bits, "--primes", primes),
                *("--count", count, "--min-exponent", min_exponent),
                *(["--allow-small-keys"] if bits < 2048 else []),
            )
        return Family(folder)

    def ordinary(
        self, bits: int = 2048, exponent: int = 65537, primes: int = 2, name: str = "localhost"
    ) -> OrdinaryKey:
        return self._made_by_openssl(
            self.folder / f"key-{name}-{bits}-{primes}-{exponent}",
            name,
            f"rsa:{bits}",
            *("-pkeyopt", f"rsa_keygen_primes:{primes}"),
            *("-pkeyopt", f"rsa_keygen_pubexp:{exponent}"),
        )

    def elliptic(self, curve: str = "P-256", name: str = "localhost") -> OrdinaryKey:
        """The curve may also be ED25519."""
        kind = [curve] if curve == "ED25519" else ["ec", "-pkeyopt", f"ec_paramgen_curve:{curve}"]
        return self._made_by_openssl(self.folder / f"key-{name}-{curve}", name, *kind)

    @staticmethod
    def _made_by_openssl(folder: Path, name: str, *kind: str) -> OrdinaryKey:
        made = OrdinaryKey(folder / "key.pem", folder / "pub.pem", folder / "crt.pem")
        if not made.pub.exists():
            folder.mkdir(exist_ok=True)
            run(
                *("openssl", "req", "-x509", "-nodes", "-newkey", *kind),
                *("-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"),
                *("-keyout", made.key, "-out", made.crt),
            )
            run("openssl", "pkey", "-in", made.key, "-pubout", "-out", made.pub)
        return made
