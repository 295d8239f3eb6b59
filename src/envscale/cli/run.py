"""`envscale run`: a study on this machine."""

import argparse

from envscale.cli._config import add_config_arguments, print_config
from envscale.cli._start import launch, prepare
from envscale.conf.config import load_config
from envscale.conf.plan import make_plan
from envscale.launcher.hardware import check_fit
from envscale.launcher.topology import detect
from envscale.launcher.wording import say
from envscale.study.folder import create_study
from envscale.system.text import counted

configure = add_config_arguments


def execute(args: argparse.Namespace) -> int:
    config = load_config(args.overrides, args.config_dir, args.command)
    machine = detect()
    check_fit(config.hardware, machine)
    plan = make_plan(config, machine)
    if args.cfg:
        return print_config(plan)
    study = plan.as_study(slurm=None)
    run = prepare(study, study.cells, earlier=())
    create_study(study)
    for notice in plan.notices:
        say(notice)
    if config.names_a_cluster:
        say("`run` uses this machine; site= and the slurm. keys are for `envscale submit`")
    say(f"{counted(len(study.cells), 'cell')}, into {study.folder}")
    return launch(study, run)
