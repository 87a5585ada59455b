"""Debian's PHP-FPM beside nginx on a Machine, and what a script of its can do."""

import json
import shutil
import urllib.request
from pathlib import Path

from machine import UNITS, Service

PORT = 8080
WEB = Path("/var/www/php")
SCRIPT = """<?php
exec("echo | batchrsa sign --padding pss --key " . escapeshellarg($_GET["ref"]), $out, $sign);
exec("batchrsa status", $out, $status);
echo json_encode([
    "sign" => $sign == 0,
    "list sites" => $status == 0,
    "read a worker" => @fopen("/proc/{$_GET["worker"]}/mem", "r") !== false,
]);
"""


class Php:
    """Make it before nginx starts. Its site is one that only the group www-data may read."""

    def __init__(self, machine):
        self.machine = machine
        units = sorted(UNITS.glob("php*-fpm.service"))
        assert units, "needs the package php-fpm"
        address = Path(f"/run/php/{units[-1].stem}.sock")
        machine.add(Service(machine.folder, units[-1].name, address)).start()
        WEB.mkdir(0o750)
        shutil.chown(WEB, "root", "www-data")
        (WEB / "try.php").write_text(SCRIPT)
        machine.nginx.configure(
            php=f"""server {{
                listen 127.0.0.1:{PORT};
                root {WEB};
                location / {{ include snippets/fastcgi-php.conf; fastcgi_pass unix:{address}; }}
            }}"""
        )

    def can(self, ref):
        """It fails unless nginx still serves the site."""
        assert Path(ref).stat().st_mode & 0o004
        worker = min(self.machine.nginx.workers())
        url = f"http://127.0.0.1:{PORT}/try.php?ref={ref}&worker={worker}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return {deed for deed, done in json.load(reply).items() if done}
