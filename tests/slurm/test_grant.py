"""The GPUs that Slurm grants reach the launcher."""

import dataclasses
import json
import os

import pytest

from envscale.launcher.topology import Gpu, detect, live

CARDS = tuple(Gpu(str(n), frozenset(), "10de", f"bus{n}") for n in range(3))
JOB = {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_GPUS": "1"}


@pytest.mark.parametrize(
    ("variables", "buses"),
    [
        (JOB, ["bus1"]),
        (JOB | {"SLURM_STEP_GPUS": "2"}, ["bus2"]),
        ({"SLURM_JOB_ID": "7"}, []),
        ({"ENVSCALE_JOB_GPUS": ""}, ["bus0", "bus1", "bus2"]),  # left by another job
    ],
)
def test_a_command_sees_the_cards_of_its_job(desk, monkeypatch, variables, buses):
    machine = dataclasses.replace(detect(), gpus=CARDS)
    monkeypatch.setattr(live, "_read_first", lambda mask: machine)
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], **variables})
    seen = json.loads(desk.envscale("topo", "--json").out).get("gpus", [])
    assert [gpu["bus_id"] for gpu in seen] == buses
