import contextlib
import gc
import importlib
import re
import signal
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--list-skipped", metavar="FILE", help="write the skipped tests, for @FILE")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-skipped"):
        skipped = terminalreporter.stats.get("skipped", [])
        ids = (re.sub(r"@[\w-]+$", "", report.nodeid) for report in skipped)  # less xdist's group
        Path(path).write_text("".join(f"{each}\n" for each in ids))


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Its import closes every logging handler. Under capsys, absl's would close pytest's stderr.
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("submitit")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
        if getattr(case, "is_slow", False):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    from studies import Desk

    with contextlib.closing(Desk(tmp_path, monkeypatch)) as desk:
        yield desk


@pytest.fixture
def no_garbage():
    """The finalizers of earlier tests' objects could swallow an interrupt, or add a warning."""
    gc.collect()
