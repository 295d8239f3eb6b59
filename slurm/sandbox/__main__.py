"""A throw-away Slurm cluster on loopback: `python -m envscale.slurm.sandbox -- COMMAND`.

The command runs with `SLURM_CONF` pointing at two nodes that share this machine's CPUs, so the
cluster shows how jobs are handled, never how fast they are. It needs no root.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from envscale.errors import UsageError
from envscale.slurm.sandbox.cluster import Cluster, die_with_parent
from envscale.slurm.sandbox.sites import SITES


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m envscale.slurm.sandbox", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--accounting", action="store_true", help="also start slurmdbd and MariaDB, for sacct"
    )
    parser.add_argument(
        "--site",
        action="append",
        default=[],
        choices=SITES,
        metavar="NAME",
        help="behave as a real site: " + "; ".join(f"{k} {v.about}" for k, v in SITES.items()),
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="what to run, after --")
    return parser


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment, preexec_fn=die_with_parent) as process:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: process.send_signal(received))
        # The terminal sends Ctrl-C to the command too, and a shell outlives it.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = process.wait()
    return status if status >= 0 else 128 - status


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        with contextlib.closing(Cluster(args.accounting, args.site)) as cluster:
            cluster.start()
            return _run(args.command, cluster.environment(os.environ))
    except (UsageError, OSError) as error:
        print(f"sandbox: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
