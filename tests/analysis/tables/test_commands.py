"""The tables of a user's program, of node counts and of cost."""

import shlex
from dataclasses import replace

import pytest
from made_up_results import around, result, run_of_command, study

from envscale.analysis import load
from envscale.study.sample import Cause

LEARNER = Cause("learner_bound", 0.4, "Learning takes 40% of the loop.", "Make fewer updates.")


@pytest.fixture
def swept(tmp_path):
    """40% of 1,000 s is serial, and genoa takes half of rome's time."""
    cells = [
        run_of_command(
            workers,
            [factor * (400 + 600 / workers) * (1 + (seed - 1) / 100)],
            {"return": -20 + seed, "steps": 1e6},
            seed=seed,
            hardware=hardware,
            params={"lr": 0.001},
            sample={"causes": (LEARNER,), "peak_memory_bytes": 10**8 * workers},
            provenance={"finished_at": 1.7e9, "slurm": {"job_id": "77"}, "node_cores": 3},
        )
        for hardware, factor in (("rome", 1), ("genoa", 0.5))
        for workers in (1, 2, 4)
        for seed in (0, 1, 2)
    ]
    return study(tmp_path / "s", cells)


def test_time_speedup_fit_and_metrics_over_seeds(swept, envscale):
    words = (swept, "--pool", "seed", "--where", "hardware=rome")
    rows = envscale.records("scaling", *words)
    assert [row["seconds"] for row in rows] == pytest.approx([1000, 700, 550])
    assert rows[-1]["speedup_low"] < 1000 / 550 < rows[-1]["speedup_high"]
    assert envscale.records("fit", *words)[0]["serial_share"] == pytest.approx(0.4)
    row = envscale.records("measures", *words)[0]
    found = [row[f"measure.return{end}"] for end in ("_low", "", "_high")]
    assert found == pytest.approx([-19 - 4.303 / 3**0.5, -19, -19 + 4.303 / 3**0.5], abs=1e-3)
    text = " ".join(envscale("report", *words).split())
    assert "550 [536, 564] n=3 1.82x" in text and "400MB" in text and "runs/hour" not in text
    assert "45% efficient at 4 workers. Cause: learner_bound. Learning takes 40%" in text


def test_seeds_stay_apart_unless_pooled(swept, envscale):
    methods = {row["method"] for row in envscale.records("scaling", swept)}
    assert methods == {f"command (seed={seed})" for seed in (0, 1, 2)}
    envscale("report", swept)
    assert "--pool seed" in envscale.err


def test_repeats_of_one_seed_count_once_in_a_metric(tmp_path, envscale):
    cells = [run_of_command(1, around(9), {"return": seed}, seed=seed) for seed in (0, 1)]
    [row] = envscale.records("measures", study(tmp_path / "s", cells), "--pool", "seed")
    assert (row["measure.return"], row["measure.return_low"]) == (0.5, None)


def test_good_scaling_gets_no_cause(tmp_path, envscale):
    cells = [run_of_command(n, around(8 / n), sample={"causes": (LEARNER,)}) for n in (1, 2)]
    assert "Cause:" not in envscale("report", study(tmp_path / "s", cells))


def test_other_arguments_are_another_program(tmp_path, envscale):
    cells = [run_of_command(1, around(9), command=("python", "train.py", x)) for x in "ab"]
    rows = envscale.records("overview", study(tmp_path / "s", cells))
    assert [row["env"] for row in rows] == [f"train.py (python train.py {x})" for x in "ab"]


def test_the_cost_matches_a_calculation_by_hand(swept, envscale):
    words = (swept, "--pool", "seed", "--steps", "3.6e9")
    rows = envscale.records("cost", *words)
    # A run makes 1e6 steps, so 3.6e9 take as many hours as it takes seconds. Nodes have 3 cores.
    assert [row["node_hours"] for row in rows] == pytest.approx([1000, 700, 550, 500, 350, 275])
    assert [row["core_hours"] for row in rows] == pytest.approx([1000, 1400, 1650, 500, 700, 825])
    text = envscale("report", *words)
    assert "Quickest: genoa: command at 4 workers." in text
    assert "Cheapest in core-hours: genoa: command at 1 worker." in text
    assert envscale.records("cost", swept, "--pool", "seed")[0]["hours"] == pytest.approx(1 / 3.6)


def test_a_cost_in_steps_needs_them(tmp_path, envscale):
    text = envscale("report", study(tmp_path / "s", [run_of_command(1, [9])]), "--steps", "1e9")
    assert "no steps" in text and "$ENVSCALE_METRICS" in text


def test_nodes_get_speedup_efficiency_and_cost(tmp_path, envscale):
    rates = {1: 1000, 2: 1800, 4: 3000}
    cells = [result(workers=8, rates=around(r), nodes=n, frame_skip=5) for n, r in rates.items()]
    folder = study(tmp_path / "s", cells)
    rows = envscale.records("nodes", folder)
    assert [(row["speedup"], row["efficiency"]) for row in rows] == [(1, 1), (1.8, 0.9), (3, 0.75)]
    assert rows[2]["efficiency_low"] < 0.75 < rows[2]["efficiency_high"]
    assert "by nodes of box" in envscale("report", folder)
    last = envscale.records("cost", folder, "--steps", "1.08e7")[-1]
    assert (last["hours"], last["node_hours"], last["core_hours"]) == pytest.approx((1, 4, 32))


def test_the_best_command_can_be_pasted(swept, envscale):
    [row] = envscale.records("best", swept, "--pool", "seed", "--where", "hardware=rome")
    assert shlex.split(row["overrides"]) == [
        *("method=command", "workers=4", "params.lr=0.001"),
        *("--", "python", "train.py", "{workers}"),
    ]


def test_load_has_memory_busy_cpus_date_and_job(swept):
    row = load(swept).iloc[0]
    assert (row.seconds, row.peak_memory_bytes, row.busy_cpus) == pytest.approx((990, 1e8, 1.5))
    assert (str(row.date), row.job, row["params.lr"]) == ("2023-11-14 22:13:20+00:00", "77", 0.001)


def test_an_edit_between_repeats_splits_the_cell(tmp_path, envscale):
    made = run_of_command(1, [84, 85, 522], {"return": 1})
    samples = [replace(each, code=code) for each, code in zip(made.samples, "aab", strict=True)]
    folder = study(tmp_path / "s", [replace(made, samples=tuple(samples))])
    rows = envscale.records("scaling", folder)
    assert [(row["env"], round(row["seconds"])) for row in rows] == [
        ("train.py (code=a)", 84),
        ("train.py (code=b)", 522),
    ]
    assert "--pool code" in envscale("report", folder)
