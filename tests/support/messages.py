"""Assertions on messages. They check the values that a message names, and not its wording."""

from typing import Protocol


class CommandResult(Protocol):
    returncode: int
    stderr: str


def find_lines(text: str, *values: object) -> list[str]:
    """Returns the lines of `text` that contain every value."""
    return [line for line in text.splitlines() if all(str(value) in line for value in values)]


def assert_reported(text: str, *values: object) -> None:
    """Asserts that one line of `text` contains every value."""
    assert find_lines(text, *values), f"no line has all of {values}:\n{text}"


def assert_failed(result: CommandResult, *values: object, status: int = 1) -> None:
    """Asserts the exit status, and that one line of standard error contains every value."""
    assert result.returncode == status, f"exit status {result.returncode}:\n{result.stderr}"
    assert_reported(result.stderr, *values)
