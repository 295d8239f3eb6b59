"""Partitions, constraints and sites as axes, planned against a scripted Slurm."""

import re

import pytest

CELL = ("env=ant", "method=native_sync", "workers=cpus")
NODES = ["rome*|30:00|2|32|1|a,ib", "genoa|2:00:00|2|96|1|b,ib", "genoa|2:00:00|1|8|1|c"]


@pytest.fixture
def desk(desk):
    desk.cluster(*NODES)
    desk.stub("sbatch", "")
    return desk


def labels(plan):
    return [(cell["hardware"], cell["workers"]) for cell in plan["cells"]]


def options(plan, name):
    return [re.search(f"--{name}=(.*)", array["script"])[1].strip("'") for array in plan["arrays"]]


def test_each_partition_is_planned_for_its_own_nodes(desk):
    plan = desk.plan(*CELL, "slurm.partition=rome,genoa")
    assert labels(plan) == [("rome", 64), ("genoa", 8)]
    assert options(plan, "partition") == ["rome", "genoa"]
    assert [cell["axes"] for cell in plan["cells"]] == [
        {"slurm.partition": "rome"},
        {"slurm.partition": "genoa"},
    ]


def test_constraints_are_swept_and_keep_their_brackets(desk):
    plan = desk.plan(*CELL, "slurm.partition=genoa", "slurm.constraint=b&ib,c,[b|c]")
    assert labels(plan) == [("genoa/b&ib", 192), ("genoa/c", 8), ("genoa/[b|c]", 8)]
    assert options(plan, "constraint") == ["b&ib", "c", "[b|c]"]


def test_a_quoted_comma_is_slurms_and_so_is_one_in_a_file(desk):
    desk.write("s.yaml", "partition: rome,genoa")
    for request in ("slurm.partition='rome,genoa'", "site=s.yaml"):
        assert options(desk.plan(*CELL, request), "partition") == ["rome,genoa"]


def test_sites_are_swept_from_an_experiment_and_a_cell_can_name_its_own(desk):
    desk.write("conf/site/a.yaml", "partition: rome\naccount: one")
    desk.write("conf/site/b.yaml", "partition: genoa\naccount: two")
    desk.write("conf/experiment/x.yaml", "site: [a, b]\nparams.who: ${slurm.account}")
    plan = desk.plan("--config-dir", "conf", "+experiment=x", "--", "echo", "{params.who}")
    assert labels(plan) == [("rome/a", 64), ("genoa/b", 8)]
    assert options(plan, "account") == ["one", "two"]
    assert [cell["numactl"][0].split()[-1] for cell in plan["cells"]] == ["one", "two"]


def test_away_from_the_cluster_the_cells_are_still_apart(desk):
    desk.stub("scontrol", "exit 1")
    plan = desk.plan(*CELL, "hardware=laptop", "slurm.partition=rome,genoa")
    assert labels(plan) == [("laptop/rome", 12), ("laptop/genoa", 12)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("slurm.partition=rome,geno", "did you mean 'genoa'?"),
        ("slurm.partition=rome,genoa workers=32", "use at most 8"),
        ("slurm.partition=rome,genoa out=${slurm.partition}", "out follows the node type"),
        ("slurm.partition=rome,genoa slurm.qos=${.partition}", "slurm.qos follows the node type"),
        ("slurm.partition=range(101)", "limit of 100 node types"),
    ],
)
def test_one_bad_node_type_refuses_the_study(desk, overrides, message):
    assert message in desk.refusal("submit", *CELL, *overrides.split())
    assert not (desk.folder / "outputs").exists()
