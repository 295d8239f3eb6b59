"""The `envscale` command.

Each sub-command NAME has `configure_NAME(parser)` and `execute_NAME(args) -> exit status` in a
module here. Only that one is imported, so that `status` does not wait for pandas or Hydra. One that
runs a program sets a default for `command`, and finds the words after `--` there.
"""

import argparse
import importlib
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from envscale.errors import UsageError, unknown_name
from envscale.slurm.gpus import declare_grant
from envscale.system.revision import revision
from envscale.version import __version__

COMMANDS = {
    "run": "run a study on this machine and print its tables",
    "submit": "send a study to Slurm and return",
    "plan": "show a study's cells, placement and job scripts without running it",
    "status": "show how far a study is, and why cells failed",
    "logs": "show what cells printed, and their tracebacks",
    "resume": "run a study's missing cells",
    "extend": "add cells or repeats to a study, and measure only those",
    "cancel": "stop a study",
    "report": "turn results into tables, plots or a page",
    "compare": "say whether one study is faster than another",
    "merge": "join results into one HDF5 file",
    "list": "show the envs, methods, sweeps and keys that can be chosen",
    "topo": "show the machine as the launcher sees it",
    "exec": "run any command once per NUMA node, bound",
    "diagnose": "say why an env or a training loop does not scale",
    "train": "train a policy with PPO, on every core and node",
    "completion": "print the line that makes Tab work in bash or zsh",
}
# Any other command has a module of its own name.
_MODULES = dict.fromkeys(("run", "submit", "resume", "extend"), "start")
_MODULES |= dict.fromkeys(("status", "cancel"), "follow")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and self.get_default("command") is not None:
            message += "; put `--` before a program"
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parser_of(name: str | None) -> argparse.ArgumentParser:
    """A command's parser, with its module's arguments; for any other name, the top one."""
    top = _Parser(prog="envscale", epilog="More: envscale COMMAND --help", allow_abbrev=False)
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers(metavar="COMMAND")
    for each, summary in COMMANDS.items():
        commands.add_parser(each, help=summary, description=summary, allow_abbrev=False)
    if name not in COMMANDS:
        return top
    module = importlib.import_module(f"{__name__}.{_MODULES.get(name, name)}")
    getattr(module, f"configure_{name}")(parser := commands.choices[name])
    parser.set_defaults(execute=getattr(module, f"execute_{name}"))
    return parser


def _dispatch(name: str | None = None, *arguments: str) -> int:
    parser = parser_of(name)
    if name == "--version":
        print(f"envscale {__version__}{revision()}")
        return 0
    if name in (None, "-h", "--help", "help"):
        parser.print_help(sys.stdout if name else sys.stderr)
        return 0 if name else 2
    if name not in COMMANDS:
        raise UsageError(unknown_name("command", str(name), COMMANDS))
    if "--" not in arguments:
        args = parser.parse_intermixed_args(arguments)  # overrides may follow a flag
    elif parser.get_default("command") is None:
        args = parser.parse_args(arguments)
    else:
        cut = arguments.index("--")
        args = parser.parse_intermixed_args(arguments[:cut])
        args.command = [*arguments[cut + 1 :]]
        if not args.command:
            raise UsageError("`--` needs a program after it, as in `-- python train.py`")
    args.line = shlex.join(["envscale", str(name), *arguments])
    status: int = args.execute(args)
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 some cell failed, 2 bad usage or input."""
    declare_grant()
    try:
        return _dispatch(*(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        # The reader left, as `head` does. Keep the flush at exit from complaining again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (UsageError, OSError) as error:
        print(f"envscale: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("envscale: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
