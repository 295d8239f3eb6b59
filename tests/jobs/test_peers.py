"""The frameworks with interpreters of their own. They really run once `make peers` has."""

import subprocess
import sys
from pathlib import Path

import pytest
from ranks import rank_spec, run_rank
from requirements import missing

from envscale.conf.config import load_config
from envscale.conf.plan import make_plan
from envscale.jobs.availability import check_cell
from envscale.jobs.methods import METHODS
from envscale.jobs.peers import REQUIREMENTS, peer_python
from envscale.launcher.topology.synthetic import parse_synthetic
from envscale.study.sample import RankSample
from envscale.study.spec import EnvSpec, MethodSpec

DATA = Path(__file__).parent / "data"


def measured(env, method, **cell):
    rank = rank_spec(env, method, **cell)
    if not peer_python(METHODS[rank.cell.method.name].peer).exists():
        missing("`make peers` has not been run")
    sample = run_rank(rank, cwd=DATA)
    assert isinstance(sample, RankSample), sample.traceback
    return sample


@pytest.mark.parametrize("machine", ["core:1 pu:1", "core:2 pu:1", "core:6 pu:2"])
@pytest.mark.parametrize("sweep", ["peers", "rllib_cartpole", "rllib_return", "rllib_two_agents"])
def test_the_sweeps_suit_their_methods_on_any_machine(sweep, machine):
    cells = make_plan(load_config([f"sweep={sweep}"]), parse_synthetic(machine)).cells
    assert len(cells) > 1
    for cell in cells:
        check_cell(cell)
        assert METHODS[cell.method.name].refusal(cell) is None


def test_each_peer_can_be_installed_and_says_how_its_work_differs():
    peers = [method for method in METHODS.values() if method.peer]
    assert {method.peer for method in peers} | {"envpool"} == set(REQUIREMENTS)
    assert all(method.caveat(rank_spec("Ant-v5", method.name).cell) for method in peers)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["rlib"], 2, "choose from rllib, sample_factory, brax"),
        (["brax", "--python", "/no/python"], 1, "brax was not installed"),
    ],
)
def test_the_installer_names_a_mistake(arguments, status, message):
    command = [sys.executable, "-m", "envscale.jobs.peers", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
class TestForReal:
    @pytest.mark.parametrize("method", ["rllib", "sample_factory"])
    def test_the_steps_counted_were_made_and_off_the_network(self, method, tmp_path):
        tally = tmp_path / "tally"
        env = EnvSpec("tally:Networked", kwargs={"path": str(tally)})
        sample = measured(env, method, num_envs=4, duration=2.0)
        made = tally.read_text()
        steps = len(made) - made.count("r")
        assert 0 < sample.steps + sample.warmup_steps <= steps
        assert set(made) == set("012r")
        assert sample.reset_seconds > 0 and 5 < sample.episode_steps < 20  # they have 10
        assert set((tmp_path / "tally.interfaces").read_text().split()) == {"lo"}

    def test_ppos_phases_make_up_an_iteration_and_two_learners_share_its_batch(self):
        options = {"train_batch_size": 500, "num_epochs": 2, "iterations": 2, "eval_episodes": 2}
        options["num_learners"] = 2
        method = MethodSpec("rllib_ppo", options=options)
        sample = measured("envscale.jobs.two_agents:TwoAgents", method, warmup=0.0, duration=600.0)
        extras = sample.extras
        assert (sample.steps, extras["iterations"]) == (1000, 2)
        phases = [extras[f"{phase}_seconds"] for phase in ("sampling", "learning", "sync", "other")]
        assert min(phases) > 0 and sum(phases) == pytest.approx(sample.seconds / 2, rel=0.2)
        assert 0 < extras["return"] <= 100
        assert sample.episode_steps == pytest.approx(50, rel=0.2)

    def test_brax_names_its_device(self):
        sample = measured("InvertedPendulum-v5", "brax", num_envs=4)
        assert sample.steps > 0 and sample.frame_skip == 2 and sample.versions["jax_device"]
