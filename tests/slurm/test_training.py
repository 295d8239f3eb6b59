"""`envscale train` on both nodes of a real Slurm, in a network that has only loopback."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from mpi import loopback_only
from requirements import REPOSITORY, need_module, need_program
from studies import SLURM_CLIENTS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Four ranks may share two CPUs here, so one that waits must give way.
START = f"""
set -eu
export MPIR_CVAR_ENABLE_HEAVY_YIELD=1
python={sys.executable} support={REPOSITORY}/tests/support
envscale="$python -m envscale"
train="$envscale train failing_env:make engine=process"
train+=" num_envs=4 rollout_steps=8 least_share=1 steps=1600"
await() {{ for _ in $(seq 500); do eval "$1" && return; sleep 0.5; done; exit 1; }}
is_idle='[ -z "$(squeue --noheader)" ]'
touch slowly
"""
KILL_ONE = """
import json, os, psutil
from descendants import assert_all_end
from mpi import ranks_below

cluster = ("SLURM_CONF", os.environ["SLURM_CONF"])
everything = psutil.process_iter(["environ"])
ranks = ranks_below([p for p in everything if cluster in (p.info["environ"] or {}).items()])
with open("places", "w") as file:
    json.dump([(rank.environ()["SLURMD_NODENAME"], rank.cpu_affinity()) for rank in ranks], file)
ranks[-1].kill()
assert_all_end(ranks)
"""


def on_cluster(desk, script, *options):
    need_module("torch")
    need_program("slurmd")
    for name in SLURM_CLIENTS:
        (desk.folder / "bin" / name).unlink()
    shutil.copy(REPOSITORY / "tests/support/failing_env.py", desk.folder)
    sandbox = [sys.executable, "-m", "envscale.slurm.sandbox", *options, "--"]
    subprocess.run([*loopback_only(), *sandbox, "bash", "-c", START + script], check=True)


@pytest.mark.parametrize("sites", [[], ["--site=grace-time", "--site=signals-tasks"]])
def test_two_nodes_train_together_are_pre_empted_and_go_on(desk, sites):
    script = """
    $envscale submit workers=1 nodes=2 slurm.time=10 out=study -- $train 'out={checkpoints}'
    await 'grep -qs steps study/cells/*/0/rank-0.metrics.jsonl'
    squeue --noheader --steps --format='%A %N' > steps
    sbatch --partition=urgent --nodes=2 --exclusive --wrap='rm slowly'
    await "$is_idle"
    """
    on_cluster(desk, script, *sites)
    steps = (desk.folder / "steps").read_text()
    assert steps.count("2 node[1-2]") == 2  # the study's own, and that of the ranks
    logs = desk.envscale("logs", "study").out
    [result] = desk.results()
    assert result.status == "ok" and result.samples[0].earlier_attempts == 1, logs
    [stopped_at] = re.findall(r"^([\d,]+) steps in .* Stopped", logs, re.M)
    assert f"Going on from {stopped_at} steps" in logs
    assert result.samples[0].extras["steps"] == 1600


def test_a_plain_job_uses_every_core_saves_on_sigterm_and_names_a_rank_that_dies(desk):
    script = """
    sbatch --nodes=2 --cpus-per-task=2 --output=log --wrap="
        $train workers=2 out=run & echo \\$! > pid; wait; $train workers=2 out=run"
    await '[ -s run/metrics.jsonl ]'
    kill "$(cat pid)"
    await 'grep -q "Going on from" log'
    PYTHONPATH=$support $python kill_one.py
    await "$is_idle"
    """
    desk.write("kill_one.py", KILL_ONE)
    on_cluster(desk, script)
    places = json.loads((desk.folder / "places").read_text())
    assert [node for node, _ in places] == ["node1", "node1", "node2", "node2"]
    assert len({(node, cpu) for node, [cpu] in places}) == 4
    log = (desk.folder / "log").read_text()
    assert "Stopped; the same command goes on" in log
    assert re.search(r"^envscale: rank 3 on node2 was killed by SIGKILL.*\n\Z", log, re.M), log
