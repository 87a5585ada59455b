"""Checks the symbols of the product's object files for cycles and for uses of a higher layer.

layers.py cannot see a cycle among files that share one header. Run this in the source root.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from layers import Graph, find_sources, find_violations, get_layer, may_use

# Plain `make` does not compile these. Their objects are checked if they exist.
AWS_LC_DIRECTORIES = ("client-lib/tls", "nginx-module/aws-lc")


def find_objects(object_directory: Path, sources: list[Path]) -> dict[str, Path]:
    """Maps each object file to its source. A source may be compiled more than once.

    The source is the first prerequisite in the compiler's dependency file. Objects that are left
    from a source which has since been moved or deleted are ignored.
    """
    objects = {}
    for path in sorted(object_directory.rglob("*.o")):
        rule = path.with_suffix(".d").read_text().partition(":")[2]
        source = Path(re.findall(r"[^\s\\]+", rule)[0])
        if source in sources:
            objects[str(path)] = source
    return objects


def read_symbol_graph(objects: dict[str, Path]) -> Graph:
    command = ["nm", "--extern-only", "--portability", "--print-file-name", *objects]
    definitions: dict[str, set[Path]] = defaultdict(set)
    references = []
    for line in subprocess.check_output(command, text=True).splitlines():
        path, _, fields = line.rpartition(": ")
        symbol, symbol_type, *_ = fields.split()
        unit = objects[path].with_suffix("")
        if symbol_type == "U":
            references.append((unit, symbol))
        else:
            definitions[symbol].add(unit)

    graph: Graph = defaultdict(dict)
    for unit, symbol in references:
        # Separate programs may define the same name. Prefer a definition that `unit` can link.
        candidates = definitions[symbol]
        same_layer = {other for other in candidates if get_layer(other) == get_layer(unit)}
        permitted = {other for other in candidates if may_use(unit, other)}
        for used_unit in (same_layer or permitted or candidates) - {unit}:
            graph[unit].setdefault(used_unit, symbol)
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("object_directory", type=Path)
    object_directory: Path = parser.parse_args().object_directory
    sources = [path for path in find_sources(Path.cwd(), "*.c") if "examples" not in path.parts]
    objects = find_objects(object_directory, sources)
    required = {path for path in sources if not any(map(path.is_relative_to, AWS_LC_DIRECTORIES))}
    if missing := required - set(objects.values()):
        sys.exit(
            f"{object_directory} has no object file for {', '.join(sorted(map(str, missing)))}"
        )
    sys.exit("\n".join(find_violations(read_symbol_graph(objects))) or None)


if __name__ == "__main__":
    main()
