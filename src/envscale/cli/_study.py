"""What the commands that start or follow a study share."""

import argparse
import collections
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envscale.cli._backend import Dispatch, scheduler_of
from envscale.launcher.run.processes import Interrupted
from envscale.launcher.topology.model import counted
from envscale.launcher.wording import describe, say
from envscale.study.folder import Study

if TYPE_CHECKING:
    from envscale.conf.plan import Plan
    from envscale.launcher.dispatch.status import StudyStatus

_SHOWN_PER_REASON = 5


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="KEY=VALUE, and a comma sweeps: env=ant,pong method=forloop,native_async workers=1,2 "
        "num_envs='3*workers' duration=2 repeats=3 sweep=NAME hardware=NAME site=NAME out=DIR",
    )
    parser.set_defaults(command=())
    parser.epilog = (
        "To sweep your own program, end with `-- COMMAND`, as in: workers=1,2 params.lr=0.1,0.2 "
        "-- python train.py --workers {workers} --lr {params.lr} --out {folder}"
    )
    add_config_dir_argument(parser)
    parser.add_argument("-c", "--cfg", choices=["job"], help="print each cell's config, and stop")
    # Hydra's users type these by habit; here a comma always sweeps, and --cfg always resolves.
    parser.add_argument("-m", "--multirun", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)


def add_config_dir_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="a folder with your own env/, experiment/, hardware/, method/, site/ or sweep/ files, "
        "beside those of $ENVSCALE_CONFIG_DIR",
    )


def print_config(plan: "Plan") -> int:
    """A YAML document for each cell."""
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    yaml.dump_all(plan.configs(), sys.stdout, dumper, sort_keys=False, allow_unicode=True)
    return 0


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the study's folder")


def add_wait_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="wait for Slurm, then print the tables")


def command_for(name: str, study: Study) -> str:
    try:
        path = study.folder.relative_to(Path.cwd())
    except (ValueError, FileNotFoundError):  # it is elsewhere, or this folder has been removed
        path = study.folder
    return f"`envscale {name} {shlex.quote(str(path))}`"


def launch(study: Study, dispatch: Dispatch, wait: bool = False) -> int:
    """Start a run. Unless it is left to a scheduler, print the tables at its end."""
    try:
        queued = dispatch.start()
    except Interrupted as stop:
        say(f"stopped; finished cells are kept, and {command_for('resume', study)} runs the rest")
        return 128 + stop.signal_number
    if not queued:
        return report(study)
    say(f"{command_for('status', study)} shows how far they are")
    if wait:
        return wait_and_report(study)
    print(study.folder)
    return 0


def wait_and_report(study: Study) -> int:
    from envscale.launcher.dispatch.control import wait_for

    try:
        wait_for(study, scheduler_of(study))
    except KeyboardInterrupt:
        say(f"the jobs go on; {command_for('cancel', study)} stops them")
        raise
    return report(study)


def report(study: Study) -> int:
    from envscale.analysis import print_study
    from envscale.launcher.dispatch.status import study_status

    status = study_status(study, scheduler_of(study))
    if len(status.cells) > status.counts["missing"]:
        print_study(study.folder)
    say("\n".join(status_lines(study, status, ("failed", "missing", "unknown"))))
    return status.exit_status


def status_lines(study: Study, status: "StudyStatus", detailed: Sequence[str]) -> list[str]:
    """The counts, then the cells in the `detailed` states under their reasons."""
    counts = ", ".join(f"{count} {state}" for state, count in status.counts.items() if count)
    lines = [f"{study.folder}: {counted(len(status.cells), 'cell')}: {counts}"]
    groups = collections.defaultdict(list)
    for each in status.cells:
        if each.state in detailed and (each.reason or each.state == "running"):
            progress = f" ({each.repeats} of {each.cell.repeats} repeats)"
            is_begun = each.state == "running" or each.repeats
            groups[each.state, each.reason].append(describe(each.cell) + progress * bool(is_begun))
    for (state, reason), names in sorted(groups.items(), key=lambda g: detailed.index(g[0][0])):
        lines.append(f"{state}: {reason}" if reason else f"{state}:")
        shown = names if state == "failed" else names[:_SHOWN_PER_REASON]
        lines += [f"  {name}" for name in shown]
        if len(names) > len(shown):
            lines.append(f"  and {len(names) - len(shown):,} more")
    if status.counts["failed"]:
        lines.append(f"{command_for('logs', study)} shows their output")
    if status.counts["failed"] or status.counts["missing"]:
        lines.append(f"{command_for('resume', study)} runs the failed and missing cells")
    return lines
