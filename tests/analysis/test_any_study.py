"""Whatever mix of cells a study has, each table can be made, and fits."""

import json
import random

import pytest

from envscale.analysis.cell import FRAMES, RUNS, Cell
from envscale.analysis.frame import frame_of
from envscale.analysis.output import text
from envscale.analysis.output.latex import latex
from envscale.analysis.output.terminal import terminal
from envscale.analysis.report import TABLES, Report
from envscale.study.sample import Cause


def any_cell(dice):
    pick, count = dice.choice, dice.choice([1, 2, 3, 7])
    is_command = dice.random() < 0.3
    settings = {"env.id": "x", "seed": pick([0, 0, 1]), "nodes": pick([1, 1, 4])}
    settings |= {"command": "sh a"} if is_command else {"num_envs": pick([1, 8]), "warmup": 1}
    settings |= pick([{}, {}, {"pause": 0.001}])
    rate = 10 ** dice.uniform(-3, 9)
    return Cell(
        pick(["box", "a machine with a name that is rather long, as they often are"]),
        "train.py" if is_command else pick(["ant", "pong"]),
        "command" if is_command else pick(["forloop", "envpool_sync", "native_sync", "lanes"]),
        pick([1, 2, 3, 256]),
        status=pick(["ok"] * 5 + ["failed", "missing"]),
        samples=tuple(rate * dice.lognormvariate(0, pick([0, 0.1, 3])) for _ in range(count)),
        unit=RUNS if is_command else FRAMES,
        frame_skip=None if is_command else pick([None, 4]),
        settings=settings,
        measures=pick([{}, {"steps": (pick([0, -1, 1e6, float("nan")]),) * count}]),
        sets=pick([(), tuple(map(str, range(count)))]),
        precision=pick([0, 0, 0.05]),
        figures={"busy_cpus": pick([None, 0.0, 1.5])},
        causes=pick([(), (Cause("learner_bound", 0.5, "Seen.", "Try."),)]),
        code=pick(["", "", "", "abc"]),
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_table_of_any_study(seed):
    dice = random.Random(seed)
    cells = [any_cell(dice) for _ in range(dice.choice([1, 3, 10, 40]))]
    report = Report(frame_of(cells), pool=["seed"] * (seed % 2), steps=dice.choice([None, 1e9]))
    tables = report.tables(list(TABLES))
    lines = terminal(tables.values(), 80).splitlines()
    assert [line for line in lines if len(line) > 80 and "envscale run" not in line] == []
    assert latex(tables.values()).isascii()
    assert len(json.loads(text.as_json(tables, report.warnings))["tables"]["cells"]) == len(cells)
