"""Fixtures that start servers, stop them after the test and show their logs when it fails."""

import os
import signal
from collections.abc import Generator, Iterator
from typing import Any

import pytest

pytest.register_assert_rewrite("harness")

from harness import Client, Ensemble, Lab, Server, syscall_filter  # noqa: E402


def pytest_configure() -> None:
    io = os.environ.get("PADDOCK_IO", "auto")
    if io not in ("auto", "epoll"):
        raise pytest.UsageError(f"PADDOCK_IO is auto or epoll, not '{io}'")
    if io == "epoll":
        syscall_filter.install("no-io-uring")
    # A run in the background ignores these, and its programs would inherit that; a handler they
    # do not inherit.
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if os.environ.get("PADDOCK_LONG") != "1":
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        for open_lab in Lab.open_labs:
            report.sections.extend(open_lab.log_tails())


@pytest.fixture
def lab() -> Iterator[Lab]:
    """Starts servers, ensembles and other programs that last for one test."""
    with Lab() as made:
        yield made


@pytest.fixture(scope="module")
def module_lab() -> Iterator[Lab]:
    """The same, for what the tests of one file share."""
    with Lab() as made:
        yield made


@pytest.fixture
def server(lab: Lab) -> Server:
    return lab.standalone()


@pytest.fixture
def client(server: Server) -> Client:
    return server.connect()


@pytest.fixture
def ensemble(lab: Lab) -> Ensemble:
    return lab.ensemble(3)
