import pytest
from made_up_results import Command


@pytest.fixture
def envscale(capsys):
    return Command(capsys)
