import pytest
from made_up_results import Command


@pytest.fixture
def envscale(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    return Command(capsys)
