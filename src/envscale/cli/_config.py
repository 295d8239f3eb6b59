"""What the commands that read a config share."""

import argparse
import sys

import yaml

from envscale.conf.library import user_path
from envscale.conf.plan import Plan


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
        type=lambda text: user_path(text).absolute(),
        metavar="DIR",
        help="a folder with your own env/, experiment/, hardware/, method/, site/ or sweep/ files, "
        "beside those of $ENVSCALE_CONFIG_DIR",
    )


def print_config(plan: Plan) -> int:
    """A YAML document for each cell."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    yaml.dump_all(plan.configs(), sys.stdout, dumper, sort_keys=False, allow_unicode=True)
    return 0
