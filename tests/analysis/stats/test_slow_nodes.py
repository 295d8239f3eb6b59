import numpy as np
import pytest
from made_up_results import around, result, study

from envscale.analysis.stats.slow_nodes import TOLERANCE, against_the_others
from envscale.study.estimates import verdict


def named(logs):
    """`logs` is by cell, node and repeat."""
    tests = logs.shape[0] * logs.shape[1]
    cells = (against_the_others(dict(enumerate(np.exp(cell))), tests) for cell in logs)
    return {n for cell in cells for n in cell if verdict(cell[n], TOLERANCE) == "slower"}


@pytest.mark.parametrize(("cells", "nodes", "repeats"), [(1, 2, 3), (3, 4, 2), (1, 12, 3)])
@pytest.mark.parametrize("unevenness", [0, 0.3])
def test_equal_nodes_seldom_raise_an_alarm(cells, nodes, repeats, unevenness):
    """The noise is so large that the tolerance does not help."""
    rng = np.random.default_rng(0)
    noise = rng.lognormal(0, unevenness, (300, 1, nodes, 1))
    nights = rng.normal(0, noise, (300, cells, nodes, repeats))
    assert np.mean([bool(named(night)) for night in nights]) <= 0.05


def test_a_node_that_is_a_fifth_slower_at_one_cell_is_named_alone():
    nights = np.random.default_rng(0).normal(0, 0.02, (40, 2, 24, 3))
    nights[:, 1, 7] += np.log(0.8)
    assert [named(night) for night in nights] == [{7}] * 40


def on(node, rate, workers=1, **more):
    where = {"axes": {"slurm.nodelist": node}, "hardware": f"main/{node}"}
    return result("native_sync", workers, more.pop("rates", around(rate)), **where, **more)


def test_the_report_opens_on_each_nodes_verdict(tmp_path, envscale):
    results = [on(f"n{n}", rate) for n, rate in enumerate([100, 101, 99, 100, 100])]
    results += [on(f"n{n}", rate, 2) for n, rate in enumerate([200, 198, 140, 202, 201])]
    results += [on("old", 50, cpu_model="Old CPU"), on("once", 0, rates=[60])]
    results += [on("off", 1, status="missing"), on("bad", 1, status="failed", reason="no libGL")]
    folder = study(tmp_path / "study", results)
    rows = {row["node"]: row for row in envscale.records("slow", folder, status=1)}
    assert {node: row["verdict"] for node, row in rows.items() if row["verdict"] != "ok"} == {
        **{"n2": "slow", "old": "cannot tell", "once": "cannot tell"},
        **{"off": "missing", "bad": "failed"},
    }
    assert rows["n2"]["speed"] == pytest.approx(140 / 200.5, rel=1e-3)
    assert rows["n2"]["cell"] == "native_sync on ant at 2 workers"
    text = envscale("report", folder, status=1)
    assert "Slow: n2." in text and "bad: failed: no libGL" in text
