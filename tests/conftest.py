import contextlib
import signal

import pytest


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    from studies import Desk

    with contextlib.closing(Desk(tmp_path, monkeypatch)) as desk:
        yield desk
