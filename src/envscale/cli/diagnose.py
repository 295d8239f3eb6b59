"""`envscale diagnose`"""

import argparse
import json
import shutil
from typing import Any

from envscale.diagnose import report
from envscale.diagnose.env.measurements import EnvMeasurements, Request
from envscale.errors import UsageError
from envscale.launcher.run.diagnosis import ProbeError, measure_env, watch
from envscale.launcher.run.processes import describe_exit, interruptible
from envscale.launcher.wording import say

_ENV_SECONDS, _TIMEOUT_SECONDS = 40.0, 30.0
_MAX_SECONDS = 1e7
_MAX_ENV_SECONDS = 600  # every step's times are kept
_MAX_WORKERS = 1024


def configure_diagnose(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "envscale diagnose [OPTIONS] ENV\n"
        "       envscale diagnose [--json] [--seconds S] -- COMMAND [ARGUMENT...]"
    )
    parser.add_argument("env", nargs="?", metavar="ENV", help="an id, or module:callable")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--seconds",
        type=float,
        metavar="S",
        help=f"how long to measure an env (default: {_ENV_SECONDS:g}) or to let a command run",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="the most to try (default: one per usable core)"
    )
    parser.add_argument("--kwargs", metavar="JSON", help="""the env's, as in '{"size": 8}'""")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="S",
        help=f"give up on an import, step or reset after this long (default: {_TIMEOUT_SECONDS:g})",
    )
    parser.set_defaults(command=())


def execute_diagnose(args: argparse.Namespace) -> int:
    if (args.env is None) == (not args.command):
        raise UsageError(
            "diagnose needs either an env, as in `envscale diagnose CartPole-v1`, or a command, "
            "as in `envscale diagnose -- python train.py`"
        )
    _check_range("--seconds", args.seconds, 0.5, _MAX_SECONDS if args.command else _MAX_ENV_SECONDS)
    return _diagnose_command(args) if args.command else _diagnose_env(args)


def _diagnose_env(args: argparse.Namespace) -> int:
    _check_range("--timeout", args.timeout, 1, _MAX_SECONDS)
    _check_range("--workers", args.workers, 2, _MAX_WORKERS)
    seconds, timeout = args.seconds or _ENV_SECONDS, args.timeout or _TIMEOUT_SECONDS
    request = Request(args.env, _parse_kwargs(args.kwargs), args.workers, seconds, timeout)
    try:
        with interruptible():
            found = measure_env(request, lambda stage: say(f"envscale: {stage}"))
    except ProbeError as error:
        say(f"envscale: {error}")
        if error.found:
            _print_env(args, error.found)
        return 1
    _print_env(args, found)
    return 0


def _print_env(args: argparse.Namespace, found: EnvMeasurements) -> None:
    if args.json:
        print(json.dumps(report.env_data(args.env, found), indent=2))
    else:
        print(report.env_text(args.env, found))


def _diagnose_command(args: argparse.Namespace) -> int:
    for flag in ("workers", "kwargs", "timeout"):
        if getattr(args, flag) is not None:
            raise UsageError(f"--{flag} is for an env, not for a command")
    if shutil.which(args.command[0]) is None:
        raise UsageError(
            f"cannot run {args.command[0][:200]!r}: it is not on the PATH, or not executable"
        )
    run = watch(args.command, args.seconds, keep_stdout=not args.json)
    if args.json:
        print(json.dumps(report.command_data(args.command, run), indent=2))
    else:
        print(report.command_text(args.command, run))
    if run.exit_status:
        say(f"envscale: the command {describe_exit(run.exit_status)}")
    return 1 if run.exit_status else 0


def _check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{flag} must be from {low:g} to {high:,.0f}, not {value}")


def _parse_kwargs(text: str | None) -> dict[str, Any]:
    try:
        kwargs = json.loads("{}" if text is None else text)
    except (ValueError, RecursionError):
        kwargs = None
    if not isinstance(kwargs, dict):
        raise UsageError("""--kwargs must be a JSON object, as in --kwargs '{"size": 8}'""")
    return kwargs
