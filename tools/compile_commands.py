"""Turns the commands that `make --dry-run` prints into a JSON compilation database."""

import json
import re
import sys
from pathlib import Path

COMPILATION = re.compile(r"^.* -c (\S+\.c) -o \S+$", re.MULTILINE)

# A file that is compiled in several ways keeps its first command, which is the product's.
commands: dict[str, str] = {}
for match in COMPILATION.finditer(sys.stdin.read()):
    commands.setdefault(match[1], match[0])
if not commands:
    sys.exit("make printed no compiler command")
entries = [
    {"directory": str(Path.cwd()), "file": file, "command": command}
    for file, command in commands.items()
]
print(json.dumps(entries, indent=2))
