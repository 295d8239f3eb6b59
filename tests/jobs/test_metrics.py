import json

import pytest

from envscale.jobs.program.metrics import last_values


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
