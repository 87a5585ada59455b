"""Checks the product's #include lines for cycles and for uses of a higher layer.

A unit is a C file with the header of its name. docs/architecture.md explains the layers, and
symbols.py applies the same rules to the object files. This script also checks directory sizes.
"""

import graphlib
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

# Highest first. Each layer may use itself and the layers that follow it in a chain.
CHAINS = [
    [
        *("daemon/server", "daemon/workers", "daemon/keyring", "daemon/config", "daemon/sched"),
        *("crypto/algorithm", "crypto/rsa/cooperative", "crypto/rsa/rsa", "crypto/rsa/batch"),
        *("crypto/rsa/padding", "crypto/rsa/key", "crypto/keys", "crypto/kernel", "crypto"),
        *("proto", "common"),
    ],
    ["crypto/algorithm", "crypto/ec", "crypto/keys"],
    ["cli", "cli/sim", "daemon/sched"],
    ["cli", "client-lib"],
    # The nginx module's entry points configure the TLS library's directory, which runs the state
    # machine. Of that directory, only the certificate slots and the key queries lie below it.
    [
        "nginx-module/ngx_batchrsa_module",
        *(f"nginx-module/ngx_{name}_batchrsa_module" for name in ("http", "stream", "mail")),
        *("nginx-module/ngx_batchrsa_conf", "nginx-module/openssl", "nginx-module"),
        *("nginx-module/certificates", "nginx-module/openssl/ngx_batchrsa_slots"),
        "nginx-module/certificates/ngx_batchrsa_identity",
        "nginx-module/openssl/ngx_batchrsa_provider",
        *("nginx-module/ngx_batchrsa_tls", "nginx-module/ngx_batchrsa", "client-lib", "proto"),
    ],
    ["nginx-module/ngx_batchrsa_conf", "nginx-module/aws-lc", "nginx-module"],
    ["nginx-module/openssl/ngx_batchrsa_provider", "client-lib/provider", "client-lib"],
    ["nginx-module/openssl", "nginx-module/openssl/speedups", "common"],
    ["nginx-module/cooperative", "nginx-module/ngx_batchrsa"],
    ["nginx-module/cooperative", "client-lib/provider"],
    ["nginx-module/cooperative", "client-lib/cooperative", "client-lib"],
    ["loadgen", "client-lib/cooperative"],
    ["client-lib/pkcs11", "client-lib"],
    ["client-lib/examples", "client-lib/tls", "client-lib"],
    ["nginx-module", "client-lib/tls"],
]
LAYERS = {layer for chain in CHAINS for layer in chain}
PRODUCT_DIRECTORIES = sorted({layer.split("/")[0] for layer in LAYERS})
INCLUDE_PATH = (".", "crypto", "daemon", "client-lib", "client-lib/include", "client-lib/src")
INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)

MAX_SOURCES_PER_DIRECTORY = 14
# cli has a file for each subcommand, and bench/topics for each topic. The Go and Python clients
# are one package each.
UNLIMITED_DIRECTORIES = ("cli", "bench/topics", "client-lib/go", "client-lib/python")

# For each unit, the units that it uses, and for each of those the header or symbol concerned.
type Graph = dict[Path, dict[Path, str]]


def get_layer(unit: Path) -> str:
    return next(
        (str(path) for path in (unit, *unit.parents) if str(path) in LAYERS), str(unit.parent)
    )


def get_lower_layers(layer: str) -> set[str]:
    direct = {chain[chain.index(layer) + 1] for chain in CHAINS if layer in chain[:-1]}
    return direct.union(*map(get_lower_layers, direct))


def may_use(unit: Path, used_unit: Path) -> bool:
    return get_layer(used_unit) in {get_layer(unit), *get_lower_layers(get_layer(unit))}


def find_violations(graph: Graph) -> list[str]:
    """Returns a message for each use of a layer that is not lower, and for each cycle."""
    messages = [
        f"layer violation: {unit} uses {used_unit} ({name}), which is not in a lower layer"
        for unit in sorted(graph)
        for used_unit, name in sorted(graph[unit].items())
        if not may_use(unit, used_unit)
    ]
    remaining = {unit: sorted(graph[unit]) for unit in sorted(graph)}
    while True:
        try:
            graphlib.TopologicalSorter(remaining).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            steps = (f" -> {used} ({graph[unit][used]})" for unit, used in pairwise(cycle))
            messages.append(f"cycle: {cycle[0]}{''.join(steps)}")
            remaining[cycle[0]].remove(cycle[1])
        else:
            return messages


def find_sources(root: Path, pattern: str) -> list[Path]:
    """Returns the product's files that match `pattern`, relative to `root`."""
    paths = (path for name in PRODUCT_DIRECTORIES for path in (root / name).rglob(pattern))
    return sorted(path.relative_to(root) for path in paths)


def read_include_graph(root: Path) -> Graph:
    graph: Graph = {}
    for source in find_sources(root, "*.[ch]"):
        unit = source.with_suffix("")
        used_units = graph.setdefault(unit, {})
        for name in INCLUDE.findall((root / source).read_text()):
            candidates = (root / directory / name for directory in (unit.parent, *INCLUDE_PATH))
            if header := next((path for path in candidates if path.is_file()), None):
                used_units[header.resolve().relative_to(root).with_suffix("")] = name
        used_units.pop(unit, None)
    return graph


def find_empty_layers(graph: Graph) -> list[str]:
    empty_layers = LAYERS - {get_layer(unit) for unit in graph}
    return [f"empty layer: no source file is in {layer}" for layer in sorted(empty_layers)]


def find_large_directories(root: Path) -> list[str]:
    source_counts = Counter(
        path.parent.relative_to(root)
        for name in (*PRODUCT_DIRECTORIES, "bench", "tests", "tools")
        for path in (root / name).rglob("*")
        if path.suffix in (".c", ".go", ".py")
    )
    return [
        f"large directory: {directory} has {count} sources, limit {MAX_SOURCES_PER_DIRECTORY}"
        for directory, count in sorted(source_counts.items())
        if count > MAX_SOURCES_PER_DIRECTORY
        and not any(map(directory.is_relative_to, UNLIMITED_DIRECTORIES))
    ]


def main() -> None:
    root = Path.cwd()
    graph = read_include_graph(root)
    messages = find_violations(graph) + find_empty_layers(graph) + find_large_directories(root)
    sys.exit("\n".join(messages) or None)


if __name__ == "__main__":
    main()
