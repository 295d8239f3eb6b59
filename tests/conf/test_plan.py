"""`envscale plan`: from overrides to cells."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from envscale.conf.counts import Count
from envscale.conf.library import Library
from envscale.errors import UsageError

LAPTOP = "hardware=laptop"  # 6 cores, 12 CPUs


def columns(plan, *keys):
    return [tuple(cell[key] for key in keys) for cell in plan["cells"]]


def test_axes_link_to_each_other_and_follow_the_machine(desk):
    axes = ("workers=doubling(cpus)", "batch_size=num_envs // 3", "num_envs=3*${workers}")
    plan = desk.plan(LAPTOP, "-m", "env=ant", "method=native_async", *axes)
    expected = [(workers, 3 * workers, workers) for workers in (1, 2, 4, 8, 12)]
    assert columns(plan, "workers", "num_envs", "batch_size") == expected


def test_placement_is_an_axis_that_cpus_follows(desk):
    axes = ("workers=cpus", "placement.smt=off,last")
    plan = desk.plan(LAPTOP, "env=ant", "method=native_sync", *axes)
    assert columns(plan, "workers", "numactl") == [
        (6, ["numactl --physcpubind=0-5 --preferred=0"]),
        (12, ["numactl --physcpubind=0-11 --preferred=0"]),
    ]


def test_times_and_shares_take_their_units(desk):
    keys = ("pause=500us,0.5ms,9\u00b5s", "precision=5%", "env=ant", "method=forloop")
    cells = yaml.safe_load_all(desk.envscale("plan", "--cfg", "job", LAPTOP, *keys).out)
    found = [(cell["pause"], cell["precision"], cell["max_time"]) for cell in cells]
    assert found == [(0.0005, 0.05, 1800), (0.000009, 0.05, 1800)]


def test_a_name_stays_as_typed_and_a_whole_number_may_have_an_exponent(desk):
    keys = ("env=ant", "method=forloop", "env.name=1.1,1.10,\u00e9=1", "seed=1e3")
    assert columns(desk.plan(LAPTOP, *keys), "env", "seed") == [
        (name, 1000) for name in ("1.1", "1.10", "\u00e9=1")
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["sh", "-c", "torchrun --nnodes {nodes} src/train.py"], "train.py"),
        (["bash", "-lc", "python -m lab.fit --lr 1"], "lab.fit"),
        (["sh", "-c", "sleep 1; echo /a/b"], "sh"),
        (["env", "my script.py"], "my script.py"),
    ],
)
def test_a_program_is_named_after_its_script(desk, command, name):
    assert columns(desk.plan(LAPTOP, "--", *command), "env") == [(name,)]


def test_the_words_after_two_dashes_are_the_programs_own(desk):
    words = ["echo", "???", "${seed}", "\\${x}", "${#"]
    answer = desk.envscale("plan", "--cfg", "job", LAPTOP, "params.a=${seed}", "--", *words)
    assert yaml.safe_load(answer.out)["command"] == words
    answer = desk.envscale("plan", "--cfg", "job", LAPTOP, "params.a=${command.0}", "--", *words)
    assert yaml.safe_load(answer.out)["params"] == {"a": "echo"}
    desk.write("x.yaml", "command: echo ???")
    assert "is ???" in desk.refusal("plan", LAPTOP, "experiment=x.yaml")


def test_a_cells_id_depends_on_its_settings_alone(desk):
    alone = desk.plan(LAPTOP, "env=ant", "method=forloop", "workers=2", "duration=2")
    among = desk.plan(LAPTOP, "duration=1,2s", "workers=range(1,4),2", "env=glob(*)")
    ids = [cell["id"] for cell in among["cells"]]
    assert alone["cells"][0]["id"] in ids and len(set(ids)) == len(ids)


def test_rules_replace_skip_and_add_and_the_command_line_beats_them(desk):
    rules = [
        {"when": {"family": "classic"}, "num_envs": "100 * workers"},
        {"when": {"env": "ant", "method": "forloop"}, "skip": True},
        {"when": {"env": "ant"}, "add": True, "workers": 1, "placement.pin": False},
    ]
    sweep = {"env": "cartpole,ant", "method": "forloop,native_sync", "workers": 2, "num_envs": 8}
    desk.write("conf/sweep/mine.yaml", json.dumps(sweep | {"rules": rules}))
    mine = (LAPTOP, "--config-dir", "conf", "sweep=mine")
    plan = desk.plan(*mine)
    assert columns(plan, "env", "method", "workers", "num_envs") == [
        ("cartpole", "forloop", 2, 200),
        ("cartpole", "native_sync", 2, 200),
        ("ant", "native_sync", 2, 8),
        ("ant", "native_sync", 1, 8),
    ]
    assert plan["cells"][-1]["axes"]["placement.pin"] is False
    plan = desk.plan(*mine, "method=forloop", "num_envs=5")
    assert set(columns(plan, "env", "num_envs")) == {("cartpole", 5), ("ant", 5)}


def test_the_published_sweep_is_planned_from_any_machine(desk):
    plan = desk.plan("hardware=dgx_a100", "sweep=published")
    numa = [c for c in plan["cells"] if (c["env"], c["method"]) == ("pong", "envpool_numa")]
    assert [cell["workers"] for cell in numa] == [8, 16, 32, 64, 96, 128, 160, 192, 224, 256]
    assert numa[-1]["num_envs"] == 768
    assert numa[-1]["numactl"][7] == "numactl --physcpubind=112-127,240-255 --preferred=7"
    assert plan["node_hours"] > 0


def test_the_bench_holds_every_comparison_of_the_readme(desk):
    cells = desk.plan(LAPTOP, "sweep=bench")["cells"]
    shapes = set(columns({"cells": cells}, "env", "method", "workers", "num_envs"))
    assert {("ant", "forloop", 1, 1), ("ant", "native_sync", 1, 1)} <= shapes
    for env in ("cartpole", "ant", "pong"):
        assert {"envpool_sync", "envpool_async"} <= {c["method"] for c in cells if c["env"] == env}
        [apart] = [shape[2:] for shape in shapes if shape[:2] == (env, "separate")]
        assert (env, "native_sync", *apart) in shapes
    assert {len(cell["numactl"]) for cell in cells if cell["method"] == "separate"} == {12}
    assert {cell["env"] for cell in cells if cell["method"] == "lanes"} == {"ant"}


@pytest.mark.slow
@pytest.mark.parametrize("sweep", Library().options("sweep"))
def test_a_packaged_sweep_fits_one_cpu_and_256(desk, sweep):
    for hardware in ("hardware.topology=Package:1 [NUMANode] Core:1 PU:1", "hardware=dgx_a100"):
        status, out, err = desk.envscale("plan", f"sweep={sweep}", hardware)
        assert status == 0, err
        assert "numactl --physcpubind=0" in out
    assert not (desk.folder / "outputs").exists()


def test_a_method_that_cannot_run_is_marked_with_what_to_do(desk):
    plan = desk.plan("env=ant", "method=envpool_sync", "workers=1", "method.python=/no/python")
    assert "no interpreter at /no/python" in plan["cells"][0]["unavailable"]
    assert plan["arrays"] == []


def test_a_quoted_truth_value_is_pointed_out(desk):
    answer = desk.envscale("plan", "env=ant", "env.kwargs.terminate_when_unhealthy='false'")
    assert answer.err.count("terminate_when_unhealthy is the text 'false'") == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("methd=forloop", "unknown key 'methd'; did you mean 'method'?"),
        ("slurm.nodes=2", "did you mean 'nodes'?"),
        ("method=native_asinc", "did you mean 'native_async'?"),
        ("env=Hopper-v5", "env.id='Hopper-v5'"),
        ("env.id=Hoper-v5", "did you mean 'Hopper-v5'?"),
        ("sweep=bnch", "did you mean 'bench'?"),
        ("placement.order=scater", "did you mean 'scatter'?"),
        ("env=ant, pong", "with no spaces"),
        ("workers=0", "at least 1"),
        ("workers=13", "use at most 12"),
        ("workers=cpus/5", "not a whole number"),
        ("workers=cpu", "did you mean 'cpus'?"),
        ("workers=__import__('os').getpid()", "not a whole number"),
        ("workers=num_envs num_envs=workers", "circle"),
        ("num_envs=1,024", "leave it out of a number"),
        ("num_envs=20000000", "to 16,777,216"),
        ("method=native_async num_envs=4 batch_size=8", "more than num_envs=4"),
        ("method=separate workers=4 num_envs=2", "too few for the 4 ranks"),
        ("duration=nan", "from 0.001 to 86,400, not nan"),
        ("duration=soon", "a number of seconds"),
        ("precision=5", "a share such as 5% or 0.05"),
        ("pause=2m", "from 0 to 60"),
        ("turn=10us", "from 0.001 to"),
        ("repeats=0", "from 1 to 1,000"),
        ("seed=range(2000000000)", "limit of 100,000 cells"),
        ("seed=range(1000) num_envs=range(1,1000)", "limit of 100,000 cells"),
        ("num_envs=range(1,99999)*range(1,99999)", "limit of 100,000 cells"),
        ("--config-dir nowhere", "is not a folder"),
    ],
)
def test_bad_input_gets_one_line(desk, overrides, message):
    assert message in desk.refusal("plan", LAPTOP, *overrides.split())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"0129+-*/(),. ", "cpus", "max", "range", "doubling"])))
def test_any_expression_gives_whole_numbers_or_a_refusal(words):
    try:
        values = Count("workers", "".join(words)).values({"cpus": 12})
    except UsageError as refusal:
        assert "workers" in str(refusal)
    else:
        assert all(type(value) is int for value in values[:100])


@pytest.mark.slow
def test_ten_thousand_cells_are_planned_in_under_300_mb(desk):
    axes = ["env=ant,pong", "method=native_async,native_numa", "workers=range(8,258,10)"]
    command = [sys.executable, "-m", "envscale", "plan", "hardware=dgx_a100", *axes]
    # A small process in between, since a child starts with its parent's high-water mark.
    measure = "import subprocess as s, sys, resource as r; s.run(sys.argv[1:], check=True);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", measure, *command, "seed=range(100)"]
    *_, summary, kilobytes = subprocess.check_output(command, text=True).splitlines()
    assert summary.replace(",", "").startswith("10000 cells") and int(kilobytes) < 300_000


OWN_ENVS = """
import envscale, gymnasium, pettingzoo
class Solo(gymnasium.Env): ...
class Team(pettingzoo.ParallelEnv): ...
class Robot(envscale.Task): ...
in_c = object.__new__(envscale.CEnv)
"""
PYTHON_METHODS = ["forloop", "subprocess", "process"]


@pytest.mark.parametrize(
    ("overrides", "methods"),
    [
        ("env.id=own:Solo", PYTHON_METHODS),
        ("env.id=FrozenLake-v1", PYTHON_METHODS),
        ("env.id=own:Team sweep=scaling", ["process", "process_async"]),
        ("env.id=own:in_c", ["native_sync", "native_async"]),
        ("env.id=own:Robot", [*PYTHON_METHODS, "native_sync", "native_async", "lanes"]),
        ("env.id=broken:Env", [*PYTHON_METHODS, "native_sync", "native_async", "lanes"]),
        ("env=ant", ["forloop", "subprocess", "native_sync", "native_async", "lanes"]),
    ],
)
def test_a_sweep_chooses_the_methods_that_can_run_the_env(desk, overrides, methods):
    desk.write("own.py", OWN_ENVS)
    desk.write("broken.py", "import only_on_the_nodes")
    cells = desk.plan(LAPTOP, *overrides.split())["cells"]
    assert list(dict.fromkeys(cell["method"] for cell in cells)) == methods


def test_lanes_has_enough_of_a_users_task_to_fill_it(desk):
    desk.write("own.py", OWN_ENVS)
    (cell,) = desk.plan(LAPTOP, "env.id=own:Robot", "method=lanes", "workers=1")["cells"]
    assert cell["num_envs"] >= 64


def test_a_batch_size_is_measured_or_said_to_be_ignored(desk):
    overrides = "env=cartpole", "workers=2", "num_envs=32", "batch_size=8,16"
    cells = desk.plan(LAPTOP, "method=process_async", *overrides)["cells"]
    assert [cell["batch_size"] for cell in cells] == [8, 16]
    answer = desk.envscale("plan", LAPTOP, "method=process", *overrides)
    assert "ignores batch_size; method=process_async takes batches" in answer.out + answer.err
