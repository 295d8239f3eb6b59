"""`envscale submit`: a study on a Slurm cluster."""

import argparse

from envscale.cli._config import add_config_arguments, print_config
from envscale.cli._start import add_wait_argument, launch, prepare
from envscale.conf.config import load_config
from envscale.conf.plan import make_cluster_plan
from envscale.launcher.wording import say
from envscale.slurm.request import checked
from envscale.slurm.site import target_for
from envscale.study.folder import create_study


def configure(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_wait_argument(parser)


def execute(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir, args.command)
    plan = make_cluster_plan(config, lambda slurm: target_for(checked(slurm), config.hardware))
    if args.cfg:
        return print_config(plan)
    study = plan.as_study(checked(config.slurm))
    run = prepare(study, study.cells, earlier=())
    create_study(study)
    for notice in plan.notices:
        say(notice)
    return launch(study, run, args.wait)
