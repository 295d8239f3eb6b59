"""The `envscale` command.

Each sub-command is a module here with `configure(parser)` and `execute(args) -> exit status`.
Only the one asked for is imported, so that `topo` does not pay for pandas.
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from envscale.errors import UsageError, unknown_name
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
    "completion": "print the line that makes Tab work in bash or zsh",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _overview() -> str:
    rows = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    return f"usage: envscale COMMAND [ARGUMENT...]\n\n{rows}\n\nMore: envscale COMMAND --help"


def parser_of(name: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"envscale {name}", description=COMMANDS[name], allow_abbrev=False)
    importlib.import_module(f"{__name__}.{name}").configure(parser)
    return parser


def _dispatch(name: str, arguments: Sequence[str]) -> int:
    if name in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if name == "--version":
        print(f"envscale {__version__}{revision()}")
        return 0
    if name not in COMMANDS:
        raise UsageError(unknown_name("command", name, COMMANDS))
    parser = parser_of(name)
    # Overrides may stand on both sides of a flag; what follows `--` belongs to another program.
    if "--" not in arguments:
        args = parser.parse_intermixed_args(arguments)
    elif parser.get_default("command") is None:
        args = parser.parse_args(arguments)
    else:
        cut = arguments.index("--")
        args = parser.parse_intermixed_args(arguments[:cut])
        if not (words := arguments[cut + 1 :]):
            raise UsageError("`--` needs a program after it, as in `-- python train.py`")
        args.command = words
    status: int = importlib.import_module(f"{__name__}.{name}").execute(args)
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 some cell failed, 2 bad usage or input."""
    arguments = [*(sys.argv[1:] if argv is None else argv)]
    if not arguments:
        print(_overview(), file=sys.stderr)
        return 2
    try:
        return _dispatch(arguments[0], arguments[1:])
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
