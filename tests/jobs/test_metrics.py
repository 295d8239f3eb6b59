import json
import random

import pytest

from envscale.jobs.program.metrics import last_values, read_curve


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n\r\n{"a": "2.5", "b": {"c": 3}}', {"a": 2.5, "b.c": 3.0}),
        (b'{"a": 1}\n{"a": null, "b": null, "c": "text", "d": [1]}', {"a": float("nan")}),
        (b'{"a": 1}\n{"a": "1,5"}', {"a": float("nan")}),
        (b'{"a": 1, "a\\t": 2}', {"a": 1.0, "a\\t": 2.0}),
    ],
    ids=range(4),
)
def test_a_metric_is_its_last_value_and_never_an_earlier_one(tmp_path, content, values):
    (tmp_path / "m").write_bytes(content)
    assert repr(last_values(tmp_path / "m")) == repr(values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n\n[1]\n', "line 3 of its metrics is not a JSON object"),
        (b'{"a": 1', "line 1"),
        (b"{}\n\xff\n", "line 2 of its metrics is not UTF-8 text; write it as UTF-8"),
        ('{"a": 1}'.encode("utf-16"), "write it as UTF-8"),
        (b'{"a.b": 1, "a": {"b": 2}}', "line 1 of its metrics gives 'a.b' two values"),
        (b'{"%s": 1}' % (b"a" * 201), "limit of 200 characters"),
        (b'{"a":' * 100_000, "line 1"),
        (b" " * 2_000_000, "limit of 1 MiB"),
        (json.dumps(dict.fromkeys(range(1001), 1)).encode(), "limit of 1,000 names"),
    ],
    ids=range(9),
)
def test_broken_metrics_are_named(tmp_path, content, message):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        last_values(tmp_path / "m")


def attempts(folder, *contents):
    paths = [folder / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    return paths


@pytest.mark.parametrize("counter", ["steps", "global_step", "time/total_timesteps"])
@pytest.mark.parametrize("seed", range(10))
def test_attempts_that_are_killed_anywhere_join_without_a_gap_or_a_double(tmp_path, counter, seed):
    dice, contents, saved, expected = random.Random(seed), [], 0, {}
    while saved < 50:
        steps = range(saved, min(50, saved + dice.randrange(15)))
        lines = [json.dumps({counter: step, "attempt": len(contents)}) + "\n" for step in steps]
        expected |= dict.fromkeys(steps, len(contents))
        saved = dice.randint(saved, steps.stop)
        contents.append("".join(lines) + ('{"steps": 1'[: dice.randrange(12)] * (saved < 50)))
    curve = read_curve([tmp_path / "absent", *attempts(tmp_path, *contents)])
    assert curve[counter].values.tolist() == curve["attempt"].lines.tolist() == list(range(50))
    assert curve["attempt"].values.tolist() == list(expected.values())


def test_attempts_without_a_counter_follow_each_other(tmp_path):
    paths = attempts(tmp_path, '{"a": 1, "b": 7}\n', "", '{"a": 2}\n')
    assert read_curve(paths)["a"].values.tolist() == [1, 2]
    assert last_values(*paths) == {"a": 2, "b": 7}


def test_only_a_run_that_did_not_end_well_may_have_bad_lines(tmp_path):
    paths = attempts(tmp_path, '{"a": 1}\noops\n{"a": NaN}\n', '{"a": 3}\n{"a": 4')
    assert repr(read_curve(paths, ended_well=False)["a"].values.tolist()) == "[1.0, nan, 3.0]"
    with pytest.raises(ValueError, match=r"line 2 .*4"):
        read_curve(paths)


def test_a_bad_line_of_an_earlier_attempt_does_not_fail_the_next(tmp_path):
    paths = attempts(tmp_path, '{"a": 1}\n\0\0\0\n{"a": 2}\n', '{"a": 3}\n')
    assert read_curve(paths)["a"].values.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "lines",
    [
        lambda n: [{"steps": 500 - 490 * (n % 2), "episode": n, "a": n}],
        lambda n: [{"step": n % 3, "iteration": n, "a": n}],
        lambda n: [{"total_timesteps": 1e6, "epoch": n, "a": n}],
        lambda n: [{"steps": 1e6}] * (n in (0, 3)) + [{"update": n, "a": n}],
    ],
    ids=[
        "an episode's length",
        "within an epoch",
        "a budget on each line",
        "a budget at the start",
    ],
)
def test_attempts_are_joined_by_what_really_counts(tmp_path, lines):
    runs = ([line for n in span for line in lines(n)] for span in (range(4), range(3, 9)))
    contents = ("".join(json.dumps(line) + "\n" for line in run) for run in runs)
    assert read_curve(attempts(tmp_path, *contents))["a"].values.tolist() == list(range(9))


@pytest.mark.parametrize("seed", range(5))
def test_blocks_of_plain_lines_read_as_any_others(tmp_path, monkeypatch, seed):
    dice = random.Random(seed)
    odd = [None, "x", "2.5", True, float("nan"), float("-inf"), 10**30, {"n": 1}, [1]]
    lines = [
        {
            name: dice.choice(odd) if dice.random() < 0.02 else dice.choice([n, dice.gauss(0, 1e9)])
            for name in dice.sample("abcde", dice.randrange(4))
        }
        for n in range(500)
    ]
    [path] = attempts(tmp_path, "".join(json.dumps(line) + "\n" for line in lines))

    def read(block_bytes):
        monkeypatch.setattr("envscale.jobs.program.metrics._BLOCK_BYTES", block_bytes)
        return repr([(n, a.tolist(), b.tolist()) for n, (a, b) in read_curve([path]).items()])

    assert read(100) == read(1 << 16)  # In one block, all names are new.
    with path.open("a") as file:
        file.write('{"a": 1} {"a": 2}\n')
    with pytest.raises(ValueError, match="line 501 "):
        read(100)
