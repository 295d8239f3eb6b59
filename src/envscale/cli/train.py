"""`envscale train`"""

import argparse

from envscale.train.launch import launch


def configure_train(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Example: envscale train Ant-v5 engine=lanes out=ant. The same command goes on from the "
        "checkpoint in that folder. docs/training.md has every key."
    )
    parser.add_argument("env", metavar="ENV", help="an env's id, or module:Name")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="workers, steps, num_envs, hidden, engine, seed, out, or a setting of PPO",
    )


def execute_train(args: argparse.Namespace) -> int:
    return launch(args.env, args.overrides)
