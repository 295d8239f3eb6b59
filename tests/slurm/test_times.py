import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscale.errors import UsageError
from envscale.slurm.times import slurm_minutes
from envscale.study.units import seconds_with_units


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("90", 90),
        ("010", 10),
        ("90m", 90),
        ("90 min", 90),
        ("1h30m", 90),
        ("1.5h", 90),
        ("2 Days", 2880),
        ("61s", 2),
        ("30:00", 30),
        ("1:30", 2),
        ("1:30:00", 90),
        ("1-2", 1560),
        ("1-2:30", 1590),
        ("1-00:00:00", 1440),
    ],
)
def test_a_time_limit_means_what_it_does_to_slurm(text, minutes):
    assert slurm_minutes("slurm.time", text) == minutes


@pytest.mark.parametrize(
    "text", ["", "0", "-5", "1.5", "1,5h", "1:2:3:4", "1h30", "UNLIMITED", "400-0", "9" * 5000]
)
def test_any_other_limit_is_refused_by_name(text):
    with pytest.raises(UsageError, match=r"slurm\.time=.*1:30:00"):
        slurm_minutes("slurm.time", text)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 300), st.integers(0, 23), st.integers(1, 59))
def test_spellings_of_one_time_agree(days, hours, minutes):
    total = (days * 24 + hours) * 60 + minutes
    spellings = [str(total), f"{days}-{hours}:{minutes:02}", f"{days * 24 + hours}:{minutes}:00"]
    assert {slurm_minutes("time", text) for text in spellings} == {total}
    assert seconds_with_units(f"{days}d {hours}h {minutes}m") == 60 * total
