"""Many sites: the certbot hook's first run, and nginx's start with references and with keys."""

import getpass
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import Bench, Table
from harness import BATCHRSA, ROOT, free_port, run
from manykeys import many_keys
from nginx import OPEN_SOCKET, Nginx, certificate, server

SITES = 500


def make_lineages(bench: Bench) -> list[Path]:
    lineages = []
    for key in sorted(many_keys(bench.keys, SITES).iterdir()):
        lineage = bench.folder / "live" / f"site{key.stem}.example"
        lineage.mkdir(parents=True)
        private, chain = lineage / "privkey.pem", lineage / "fullchain.pem"
        run("openssl", "pkey", "-in", key, "-out", private)
        run("openssl", "req", "-x509", "-key", private, "-subj", "/CN=site", "-out", chain)
        lineages.append(lineage)
    return lineages


def seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def measure(bench: Bench) -> list[Table]:
    lineages = make_lineages(bench)
    keys, sites = bench.folder / "keys", bench.folder / "sites"
    keys.mkdir(mode=0o700)
    table = Table("sites", f"{SITES} sites with RSA-2048, by the clock", ["Step", "Seconds"])
    with bench.daemon(*OPEN_SOCKET, keys=[keys]) as daemon:
        env = {"BATCHRSA_KEYS": keys, "BATCHRSA_SITES": sites, "BATCHRSA_SOCKET": daemon.socket}
        user = {"BATCHRSA_NGINX_USER": getpass.getuser(), "PATH": f"{BATCHRSA.parent}:/usr/bin"}
        hook = partial(run, ROOT / "conf/certbot-deploy-hook", *lineages, env={**env, **user})
        table.add("The certbot hook's first run", seconds(hook))

    def nginx(name: str, lines: Callable[[Path], str]) -> Callable[[], float]:
        port = free_port()
        http = f"server_names_hash_max_size {8 * SITES}; server_names_hash_bucket_size 128;"
        http += "".join(server(port, f"server_name {one.name};", lines(one)) for one in lineages)
        return partial(
            seconds, Nginx(bench.folder, name=name, module=name != "stock", http=http).test_config
        )

    def with_reference(lineage: Path) -> str:
        file = sites / f"{lineage.name}.pem"
        return "batchrsa on;" + certificate(file, file)

    def with_key(lineage: Path) -> str:
        return certificate(lineage / "fullchain.pem", lineage / "privkey.pem")

    starts = {
        "Stock nginx reads its config, with keys": nginx("stock", with_key),
        "The same with references": nginx("ours", with_reference),
    }
    for step, took in bench.interleaved(starts, pick=min).items():
        table.add(step, took)
    return [table]
