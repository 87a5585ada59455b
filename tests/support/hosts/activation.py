"""Socket activation without systemd."""

import socket
from collections.abc import Sequence
from pathlib import Path

from harness import Argument, Daemon, Environment


class ActivatedDaemon(Daemon):
    """A daemon that inherits its socket, which stays open from one start to the next."""

    def __init__(
        self,
        folder: Path,
        keys: Sequence[Path],
        prefix: Sequence[Argument] = (),
        env: Environment | None = None,
    ) -> None:
        self.listener = socket.socket(socket.AF_UNIX)
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind(str(folder / "notify"))
        self.notices.setblocking(False)
        activate = f'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&{self.listener.fileno()}'
        super().__init__(
            folder,
            keys=keys,
            prefix=("bash", "-c", activate, "bash", *prefix),
            env={"NOTIFY_SOCKET": folder / "notify", **(env or {})},
            pass_fds=[self.listener.fileno()],
        )
        self.listener.bind(str(self.socket))
        self.listener.listen(4096)

    def read_notices(self) -> str:
        """What it has told systemd since the last call. It blocks if ten lie unread."""
        text = ""
        while True:
            try:
                text += self.notices.recv(4096).decode() + "\n"
            except BlockingIOError:
                return text

    def start(self, wait: bool = True) -> ActivatedDaemon:
        self.read_notices()
        return super().start(wait)

    def ready(self) -> bool:
        return "READY=1" in self.read_notices()

    def close(self) -> None:
        self.read_notices()
        super().close()
        self.listener.close()
        self.notices.close()
