"""A Debian host with the build installed, on which a guide's commands run as they are written.

The test's thread enters mount and network namespaces of its own. There /etc, /usr, /var and /root
are overlays and /run is empty, so users, files and ports 80 and 443 are all the test's, and are
gone afterwards. Services start from their unit files, with the users that those give them.
"""

import collections
import contextlib
import ctypes
import fnmatch
import grp
import os
import pwd
import re
import shlex
import shutil
import signal
import socket
from pathlib import Path
from string import Template

import pytest
from harness import BUILD, ROOT, Process, accepts, run, wait_until
from nginx import Nginx

NAMESPACES = {"mnt": 0x00020000, "net": 0x40000000}
UNITS = Path("/lib/systemd/system")
NGINX_CONF = Path("/etc/nginx/nginx.conf")
KEYS = Path("/etc/batchrsa/keys")
libc = ctypes.CDLL(None, use_errno=True)

# It runs in the checkout, which an overlay would hide if it were a mount below one of them.
ISOLATE = """
mount --make-rprivate /
mount -t tmpfs tmpfs "$1"
for top in etc usr var root; do
    mkdir "$1/$top" "$1/$top.work"
    mount -t overlay overlay -o "lowerdir=/$top,upperdir=$1/$top,workdir=$1/$top.work" "/$top"
done
mount -t tmpfs -o mode=755 tmpfs /run
mount --no-canonicalize --rbind . "$PWD"
ip link set lo up
"""
# What the packages do. systemctl only takes orders, which Machine.shell() then carries out.
INSTALL = """
rm -rf /etc/batchrsa /etc/letsencrypt /etc/default/batchrsa-certbot /etc/systemd/system/*.d
rm -f /etc/hosts /var/log/nginx/error.log
echo 127.0.0.1 localhost >/etc/hosts
providers=$(openssl version -m | cut -d'"' -f2)
make --old-file=all install BUILD="$1" DESTDIR=/ PREFIX=/usr PROVIDERDIR="$providers" \
    UNITDIR=/lib/systemd/system PKCS11DIR="$(pkg-config --variable=p11_module_path p11-kit-1)"
systemd-sysusers batchrsa.conf
gpasswd --members '' batchrsa
gpasswd --members '' www-data
systemd-tmpfiles --create --prefix=/etc/batchrsa --prefix=/run/php --prefix=/run/haproxy
cp conf/batchrsad.conf /etc/batchrsa
rm -f /etc/nginx/modules-enabled/*batchrsa*
echo 'load_module modules/ngx_http_batchrsa_module.so;' \
    >/etc/nginx/modules-enabled/50-mod-http-batchrsa.conf
"""


@contextlib.contextmanager
def own_namespaces(*names):
    if os.geteuid() != 0:
        pytest.skip("needs root, to run a guide with the real users")
    with contextlib.ExitStack() as way_back:
        way_back.callback(os.chdir, Path.cwd())
        for name in names:
            home = way_back.enter_context(open(f"/proc/thread-self/ns/{name}", "rb")).fileno()
            if libc.unshare(NAMESPACES[name]) != 0:
                pytest.skip(f"needs a {name} namespace: {os.strerror(ctypes.get_errno())}")
            # It is refused until the last of the test's threads is quite gone.
            way_back.callback(wait_until, lambda home=home: libc.setns(home, 0) == 0, "the way out")
        yield


def settings(unit, key):
    """Its values in a unit and the unit's drop-ins."""
    files = [UNITS / unit, *sorted(Path(f"/etc/systemd/system/{unit}.d").glob("*.conf"))]
    return re.findall(rf"^{key}=(.*)", "".join(path.read_text() for path in files), re.M)


def need(program):
    if shutil.which(program) is None:
        pytest.skip(f"needs {program}, which `make test THOROUGH=1` installs")


def variables_of(unit):
    return dict(pair.split("=", 1) for pair in shlex.split(" ".join(settings(unit, "Environment"))))


def command_of(unit, key="ExecStart"):
    variables = collections.defaultdict(str, variables_of(unit))
    return shlex.split(Template(settings(unit, key)[-1]).substitute(variables))


def mount_for(unit):
    for paths in settings(unit, "BindReadOnlyPaths"):
        source, target = map(Path, paths.split(":"))
        if source.is_dir():  # the other kind is syslog's socket
            run("mount", "--bind", "-o", "ro,X-mount.mkdir", source, target)


class Service(Process):
    """A unit's command, as its user. `address` is where it listens once it is ready."""

    def __init__(self, folder, unit, address, prefix=(), **popen):
        self.unit, self.address = unit, address
        for user in settings(unit, "User"):
            gid = pwd.getpwnam(user).pw_gid
            more = [grp.getgrnam(name).gr_gid for name in settings(unit, "SupplementaryGroups")]
            popen |= {"user": user, "group": gid, "extra_groups": os.getgrouplist(user, gid) + more}
        command = (*prefix, *command_of(unit))
        super().__init__(*command, log_path=folder / f"{unit}.log", cwd="/", **popen)

    def start(self, wait=True):
        self.env = variables_of(self.unit)
        mount_for(self.unit)
        return super().start(wait)

    def ready(self):
        return accepts(self.address)


class PackagedDaemon(Service):
    """batchrsad.service with its socket units. They start and stop together."""

    def __init__(self, folder):
        self.socket_units = ["batchrsad.socket"]
        self.socket = Path(*settings("batchrsad.socket", "ListenStream"))
        self.socket.parent.mkdir()
        self.socket.parent.chmod(0o755)
        self._slots = [os.open(os.devnull, os.O_RDONLY) for _ in range(2)]
        super().__init__(
            folder, "batchrsad.service", None, ["bash", "-c", "", "bash"], pass_fds=self._slots
        )

    def start(self, wait=True):
        names = []
        for unit, slot in zip(self.socket_units, self._slots, strict=False):
            path = Path(*settings(unit, "ListenStream"))
            (user,), (mode,) = settings(unit, "SocketUser"), settings(unit, "SocketMode")
            names += settings(unit, "FileDescriptorName") or [unit]
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
                shutil.chown(path, user, *settings(unit, "SocketGroup"))
                path.chmod(int(mode, 8))
                listener.listen(4096)
                os.dup2(listener.fileno(), slot, inheritable=False)
        variables = f"LISTEN_PID=$$ LISTEN_FDS={len(names)} LISTEN_FDNAMES={':'.join(names)}"
        self.command[2] = '{} exec "$@" 3<&{} 4<&{}'.format(variables, *self._slots)
        return super().start(wait)

    def ready(self):
        return self.cli("status", check=False).returncode == 0

    def stop(self):
        for unit in self.socket_units:
            Path(*settings(unit, "ListenStream")).unlink(missing_ok=True)
        return super().stop()

    def close(self):
        for slot in self._slots:
            os.close(slot)
        super().close()

    def cli(self, *arguments, **how):
        return run("/usr/bin/batchrsa", *arguments, **how)

    def status(self):
        return self.cli("status", "--json").json()


class PackagedNginx(Nginx):
    """nginx.service, which forks, on Debian's nginx.conf."""

    unit = "nginx.service"
    pid = 0

    def __init__(self):
        self.command, self.env = ["nginx"], None
        self.log_path = Path("/var/log/nginx/error.log")

    def configure(self, **sites):
        for name, text in sites.items():
            Path(f"/etc/nginx/sites-enabled/{name}").write_text(text)

    @property
    def worker_count(self):
        many = "worker_processes auto;" in NGINX_CONF.read_text()
        return os.sysconf("SC_NPROCESSORS_ONLN") if many else 1

    @property
    def running(self):
        with contextlib.suppress(OSError):
            return bool(Path(f"/proc/{self.pid}/cmdline").read_text())  # a zombie has none
        return False

    def wait_for(self, condition, what):
        return wait_until(condition, f"nginx: {what}")

    def start(self):
        run(*command_of(self.unit, "ExecStartPre"))
        run(*command_of(self.unit))
        pid_file = Path(*settings(self.unit, "PIDFile"))
        self.pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "its pid"))
        self.wait_for(self.ready, "its workers")
        return self

    def stop(self):
        if self.running:
            os.kill(self.pid, signal.SIGTERM)
            self.wait_for(lambda: not self.running, "its end")

    def close(self):
        self.stop()
        assert not self.log_path.exists() or not self.TROUBLE.search(self.log()), self.log()


class Machine:
    """`with` enters it, and starts the daemon. Commands run in `folder`."""

    namespaces = ("mnt", "net")

    def __init__(self, folder, guide):
        self.folder = folder
        self.guide = guide
        self.services = []
        self.env = {"PATH": f"{folder}/bin:/usr/sbin:/usr/bin"}

    def __enter__(self):
        if "BATCHRSA_NGINX" in os.environ:
            pytest.skip("the guides are for the distribution's nginx")
        with contextlib.ExitStack() as self._stack:
            layers = self.folder / "layers"
            layers.mkdir()
            self._stack.enter_context(own_namespaces(*self.namespaces))
            run("sh", "-ec", ISOLATE, "sh", layers, cwd=ROOT)
            self._stack.callback(run, "umount", "--lazy", layers)
            self._stack.callback(os.umask, os.umask(0o022))
            run("sh", "-ec", INSTALL, "sh", BUILD, cwd=ROOT)
            self.program("sudo", 'exec "$@"')
            self.program("systemctl", f'echo "$*" >>{self.folder}/orders')
            self.daemon = self.add(PackagedDaemon(self.folder)).start()
            self.nginx = self.add(PackagedNginx())
            self.prepare()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def prepare(self):
        """What a subclass's host has before the guide begins."""

    def add(self, service):
        self.services.append(service)
        self._stack.callback(service.close)
        return service

    def program(self, name, body):
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def text(self, guide=None):
        return (ROOT / "docs" / (guide or self.guide)).read_text()

    def blocks(self, heading, language="sh", guide=None):
        section = re.split(r"\n#+ [A-Z]", self.text(guide).split(f"# {heading}\n")[1])[0]
        return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)

    def give_nginx_access(self) -> None:
        self.shell("".join(self.blocks("Give a server access", guide="install.md")))

    def mount_socket_in_chroot(self, server: str) -> None:
        """Runs the install guide's commands, with the first line from the row of `server`."""
        (script,) = self.blocks("Servers in a chroot", guide="install.md")
        (variables,) = re.findall(rf"^\| {server} \| `(.*)` \|$", self.text("install.md"), re.M)
        self.shell(variables + script[script.index("\n") :])

    def remove_family(self, reference_directory: Path) -> None:
        (script,) = self.blocks("Removing a family", guide="keys.md")
        self.shell(script.replace("family/public", str(reference_directory)))

    def shell(self, script, env=None, **how):
        """Runs commands in a shell that knows the functions that the guide defines."""
        functions = re.findall(r"^\w+\(\) \{\n.*?^\}\n", self.text(), re.MULTILINE | re.DOTALL)
        orders = self.folder / "orders"
        orders.write_text("")
        command = ("sh", "-ec", "".join(functions) + script)
        result = run(*command, env=self.env | (env or {}), cwd=self.folder, **how)
        if "mask --now batchrsad.socket" in orders.read_text():
            self.daemon.stop()
        if "enable batchrsad-proxy.socket" in orders.read_text():
            self.daemon.socket_units.append("batchrsad-proxy.socket")
        restart = r"restart (\S+?)(?:\.service|-proxy\.socket)?$"  # batchrsad is PartOf that socket
        for pattern in re.findall(restart, orders.read_text(), re.M):
            for service in self.services:
                if fnmatch.fnmatch(service.unit, f"{pattern}.service"):
                    if service.running:
                        service.stop()
                    service.start()
        return result

    def reloading(self, script, env=None):
        """Runs commands that reload nginx, and waits until the new workers have taken over."""
        old = self.nginx.workers()
        result = self.shell(script, env)
        self.nginx.wait_for(
            lambda: self.nginx.ready() and not old & self.nginx.workers(), "new workers"
        )
        self.nginx.wait_for_old_workers()
        return result
