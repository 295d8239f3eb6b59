"""`envscale submit`: a study on a Slurm cluster."""

import argparse

from envscale.cli._study import add_config_arguments, add_wait_argument, send
from envscale.launcher.planning.config import load_config
from envscale.launcher.planning.plan import make_plan
from envscale.launcher.wording import say
from envscale.slurm.request import checked
from envscale.slurm.site import find_partition
from envscale.slurm.submit import Submission, planning_machine
from envscale.study.folder import create_study


def configure(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_wait_argument(parser)


def execute(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir)
    slurm = checked(config.slurm)
    partition = find_partition(slurm)
    plan = make_plan(config, planning_machine(config.hardware, slurm, partition), partition.name)
    study = plan.as_study(slurm)
    submission = Submission.of(study, study.cells, 1, slurm, plan.machine, partition.limits)
    submission.rehearse()
    create_study(study)
    for notice in plan.notices:
        say(notice)
    return send(submission, args.wait)
