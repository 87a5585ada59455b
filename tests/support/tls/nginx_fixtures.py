"""Fixtures that the nginx test files share."""

import contextlib
import itertools

import pytest
from harness import Daemon
from nginx import OPEN_SOCKET, Nginx


@pytest.fixture(scope="module")
def open_daemon(module_folder, family, small_family):
    """A daemon for a whole file, which nginx's unprivileged workers may use."""
    keys = [family.private, small_family.private]
    with Daemon(module_folder, *OPEN_SOCKET, keys=keys) as running:
        yield running


@pytest.fixture
def start_nginx(folder):
    """start_nginx(http=...) gives an nginx that ends with the test."""
    numbers = itertools.count()
    with contextlib.ExitStack() as servers:
        yield lambda **how: servers.enter_context(
            Nginx(folder, name=f"nginx{next(numbers)}", **how)
        )
