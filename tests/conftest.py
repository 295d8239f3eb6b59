import contextlib

import pytest


@pytest.fixture
def desk(tmp_path, monkeypatch):
    from studies import Desk

    with contextlib.closing(Desk(tmp_path, monkeypatch)) as desk:
        yield desk
