"""Train with one trainer until its policy reaches a return: a run of time_to_return.yaml.

    python benchmarks/trainers/race.py sb3 HalfCheetah-v5 --workers 2 --set epochs=8

judge.py has the rules. Each with_TRAINER.py has `train(run)` and the trainer's `SETTINGS`.
`rllib-learners` has a learner for each worker, as well as an env runner. `sb3-subprocesses` has a
process for each env.
"""

import argparse
import importlib
import importlib.util
import json
import os
import sys
import time
from pathlib import Path

from envscale import jobs
from envscale.jobs import peers
from envscale.jobs.methods.frameworks import isolation, take_ray_offline
from envscale.system.math_threads import MATH_THREAD_VARIABLES

TRAINERS = ("envscale", "sb3", "sb3-subprocesses", "rsl_rl", "rllib", "rllib-learners")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trainer", choices=TRAINERS)
    parser.add_argument("env_id", choices=("HalfCheetah-v5", "Ant-v5", "CartPole-v1"))
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=600, help="seconds on the clock")
    parser.add_argument("--settings", help="a name in SETTINGS; default: the env's")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=JSON", help="changes to them")
    return parser.parse_args()


def move_to_rllibs_interpreter() -> None:
    if not peers.is_installed("rllib"):
        sys.exit("RLlib is not installed: run `make peers`")
    python = peers.peer_python("rllib")
    os.environ["PYTHONPATH"] = str(Path(jobs.__file__).parent / "peer_path")
    os.execv(python, [python, *sys.argv])


def move_to_mpi_ranks(count: int) -> None:
    """As `envscale train` starts them on one machine."""
    isolation.leave_network()
    from envscale.train.launch import SHARED_MEMORY_ONLY, mpiexec_words

    os.environ.update(SHARED_MEMORY_ONLY, RACE_RANKS=str(count))
    words = mpiexec_words(count)
    os.execv(words[0], [*words, sys.executable, *sys.argv])


def main() -> None:
    # In the environment, so that it holds for another interpreter and for MPI's ranks.
    launched = float(os.environ.setdefault("RACE_LAUNCHED", str(time.time())))
    args = parse_arguments()
    library, _, variant = args.trainer.partition("-")
    # A study sets these to its workers, and each of a trainer's processes would take that many.
    os.environ.update(dict.fromkeys(MATH_THREAD_VARIABLES, "1"))
    # A process can leave the network only while it has one thread, so NumPy is imported later.
    if library == "envscale" and args.workers > 1 and "RACE_RANKS" not in os.environ:
        move_to_mpi_ranks(args.workers)
    if library == "rllib":
        if not importlib.util.find_spec("ray"):
            move_to_rllibs_interpreter()
        take_ray_offline()

    from judge import Run

    trainer = importlib.import_module(f"with_{library}")
    if (name := args.settings or args.env_id) not in trainer.SETTINGS:
        sys.exit(f"{args.trainer} has no settings {name!r}, only {', '.join(trainer.SETTINGS)}")
    settings = dict(trainer.SETTINGS[name])
    for key, _, value in (change.partition("=") for change in args.set):
        settings[key] = json.loads(value)
    print(json.dumps(settings))
    run = Run(args.env_id, variant, args.workers, args.seed, args.limit, settings, launched)
    trainer.train(run)


if __name__ == "__main__":
    main()
