"""The layer checks, on small source trees with planted violations."""

import sys

import pytest
from harness import ROOT, run


def write_sources(root, sources):
    for name, text in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def define_function(name, callee=None):
    if callee is None:
        return f"void {name}(void) {{}}\n"
    return f"void {callee}(void);\nvoid {name}(void) {{ {callee}(); }}\n"


def compile_sources(root, sources):
    write_sources(root, sources)
    (root / "obj").mkdir()
    for index, name in enumerate(sources):
        run("cc", "-MD", "-c", name, "-o", f"obj/{index}.o", cwd=root)


def run_tool(root, name, *arguments):
    return run(sys.executable, "-B", ROOT / "tools" / name, *arguments, cwd=root, check=False)


def get_messages(result, prefix):
    return [line for line in result.stderr.splitlines() if line.startswith(prefix)]


@pytest.mark.parametrize("last_callee", [None, "first"])
def test_reports_cycle_of_calls(tmp_path, last_callee):
    sources = {
        "daemon/server/a.c": define_function("first", "second"),
        "daemon/server/b.c": define_function("second", "third"),
        "daemon/server/c.c": define_function("third", last_callee),
    }
    compile_sources(tmp_path, sources)
    result = run_tool(tmp_path, "symbols.py", "obj")
    assert result.returncode == (1 if last_callee else 0)
    if last_callee:
        (message,) = get_messages(result, "cycle")
        assert all(name in message for name in ("first", "second", "third", "daemon/server/c"))


@pytest.mark.parametrize(
    ("caller", "callee", "expected_status"),
    [("daemon/server", "common", 0), ("common", "daemon/server", 1), ("loadgen", "crypto", 1)],
)
def test_reports_call_to_layer_that_is_not_lower(tmp_path, caller, callee, expected_status):
    sources = {
        f"{caller}/a.c": define_function("first", "second"),
        f"{callee}/b.c": define_function("second"),
    }
    compile_sources(tmp_path, sources)
    result = run_tool(tmp_path, "symbols.py", "obj")
    assert result.returncode == expected_status
    assert (f"{callee}/b (second)" in result.stderr) == bool(expected_status)


def test_same_name_in_another_program_is_not_a_violation(tmp_path):
    sources = {
        "cli/a.c": define_function("first", "report"),
        "cli/b.c": define_function("report"),
        "loadgen/c.c": define_function("report"),
    }
    compile_sources(tmp_path, sources)
    assert run_tool(tmp_path, "symbols.py", "obj").returncode == 0


def test_source_without_object_is_an_error(tmp_path):
    compile_sources(tmp_path, {"common/a.c": define_function("first")})
    (tmp_path / "common/a.c").rename(tmp_path / "common/b.c")
    result = run_tool(tmp_path, "symbols.py", "obj")
    assert result.returncode == 1
    assert "common/b.c" in result.stderr


def test_reports_include_violations(tmp_path):
    sources = {
        "common/a.h": '#include "kernel/b.h"\n',
        "crypto/kernel/b.h": '#include "common/a.h"\n',
    }
    write_sources(tmp_path, sources)
    result = run_tool(tmp_path, "layers.py")
    assert result.returncode == 1
    assert len(get_messages(result, "cycle")) == 1
    (message,) = get_messages(result, "layer violation")
    assert "common/a uses crypto/kernel/b" in message
    empty_layers = {line.split()[-1] for line in get_messages(result, "empty layer")}
    assert "loadgen" in empty_layers and "common" not in empty_layers


def test_reports_directory_with_too_many_sources(tmp_path):
    for directory, count in {"common": 14, "tests/unit": 15, "cli": 15}.items():
        write_sources(tmp_path, {f"{directory}/{index}.c": "" for index in range(count)})
    (message,) = get_messages(run_tool(tmp_path, "layers.py"), "large directory")
    assert "tests/unit" in message
