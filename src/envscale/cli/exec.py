"""`envscale exec`"""

import argparse
import shutil

from envscale.errors import UsageError
from envscale.launcher.placement import CHOICES, PlacementRequest, capacity, place
from envscale.launcher.run.binding import bind, start_line
from envscale.launcher.run.foreground import run_on_each
from envscale.launcher.topology import detect
from envscale.launcher.wording import say
from envscale.slurm.allocation import position_under_srun

_HELP = {
    "rank_per": "start one process for each of these",
    "memory": "each process's memory policy",
    "smt": "use a core's other hardware threads last, never, or together with its first",
    "order": "with --workers: fill one L3 cache after another, or spread over them",
    "cores": "which cores of a hybrid chip to use",
}


def configure_exec(parser: argparse.ArgumentParser) -> None:
    parser.usage = "envscale exec [OPTIONS] -- COMMAND [ARGUMENT...]"
    parser.epilog = (
        "Each process finds ENVSCALE_RANK, ENVSCALE_NUM_RANKS, ENVSCALE_LOCAL_RANK, "
        "ENVSCALE_CPUS and ENVSCALE_NUMA_NODES in its environment."
    )
    for name, text in _HELP.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            choices=CHOICES[name],
            default=getattr(PlacementRequest, name),
            help=f"{text} (default: %(default)s)",
        )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="use N CPUs in all (default: every usable one)"
    )
    parser.add_argument("--reserve", type=int, default=0, metavar="N", help="leave N cores free")
    parser.add_argument("--dry-run", action="store_true", help="print the numactl lines and stop")
    parser.set_defaults(command=())


def execute_exec(args: argparse.Namespace) -> int:
    command = args.command
    if not command:
        raise UsageError("exec needs a command, as in `envscale exec -- python train.py`")
    request = PlacementRequest(reserve=args.reserve, **{key: getattr(args, key) for key in _HELP})
    topology = detect()
    workers = max(1, capacity(topology, request)) if args.workers is None else args.workers
    ranks = place(topology, request, workers, split=True)
    if args.dry_run:
        for rank in ranks:
            print(start_line(rank, command))
        return 0
    if shutil.which(command[0]) is None:
        raise UsageError(f"cannot run {command[0]!r}: it is not on the PATH, or not executable")
    bindings = [bind(rank) for rank in ranks]
    for fallback in dict.fromkeys(binding.fallback for binding in bindings if binding.fallback):
        say(f"envscale: {fallback}")
    return run_on_each(bindings, command, *position_under_srun())
