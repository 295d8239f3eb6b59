import json

import pytest

from envscale.errors import UsageError
from envscale.train import rank


def read_settings():
    json.loads("")


def test_a_cause_names_the_users_line_below_that_of_a_library():
    with pytest.raises(ValueError, match="Expecting value") as raised:
        read_settings()
    _, innermost, own = rank._ending_of(raised.value).cause.splitlines()
    assert "decoder.py" in innermost and own.endswith("in read_settings")

    refusal = UsageError("no settings")
    assert rank._ending_of(refusal) == (2, "no settings")
    refusal.__cause__ = raised.value
    assert rank._ending_of(refusal) == (2, f"no settings\n{own}")
