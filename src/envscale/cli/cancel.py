"""`envscale cancel`: stop a study, on Slurm or in another shell."""

import argparse

from envscale.cli._study import (
    add_folder_argument,
    command_for,
    scheduler_of,
)
from envscale.launcher.dispatch.control import cancel
from envscale.launcher.wording import say
from envscale.study.folder import read_study
from envscale.system.text import counted

configure = add_folder_argument


def execute(args: argparse.Namespace) -> int:
    study = read_study(args.folder)
    if jobs := cancel(study, scheduler_of(study)):
        say(f"cancelled {counted(jobs, 'job')}; {command_for('resume', study)} runs the rest")
    else:
        say("nothing to cancel: the study is not running")
    return 0
