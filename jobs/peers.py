"""Make the interpreters of the peers whose pinned versions clash with envscale's.

python -m envscale.jobs.peers [--python PYTHON] [NAME...]
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

_TORCH = "torch==2.13.0"
_SIMULATORS = ("ale-py==0.12.1", "mujoco==4.2.0", "imageio")
REQUIREMENTS = {
    "rllib": ("ray[rllib]==2.60.1", _TORCH, *_SIMULATORS, "opencv-python-headless"),
    "sample_factory": ("sample-factory==2.1.1", _TORCH, *_SIMULATORS),
    # Brax accepts any MuJoCo, but reads fields of the model that MuJoCo 4.2 no longer has.
    "brax": ("brax==0.14.2", "jax==0.10.2", "mujoco==3.6.0", "mujoco-mjx==3.6.0"),
}


def peer_folder(peer: str) -> Path:
    """By default inside envscale's own environment, which the compute nodes can already see."""
    root = os.environ.get("ENVSCALE_PEERS") or Path(sys.prefix, "envscale-peers")
    return Path(root).expanduser().absolute() / peer


def peer_python(peer: str) -> Path:
    return peer_folder(peer) / "bin" / "python"


def install(peer: str, base_python: str) -> None:
    """Safe to run again: it finishes what an interrupted run left."""
    for command in (
        [base_python, "-m", "venv", str(peer_folder(peer))],
        [str(peer_python(peer)), "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]],
    ):
        print(shlex.join(command), file=sys.stderr, flush=True)
        subprocess.run(command, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m envscale.jobs.peers",
        description="Make a virtual environment for each peer, in ENVSCALE_PEERS if that is set.",
    )
    parser.add_argument("peers", nargs="*", metavar="NAME", help=", ".join(REQUIREMENTS))
    parser.add_argument("--python", default=sys.executable, help="Python 3.11 or 3.12")
    arguments = parser.parse_args()
    if unknown := [peer for peer in arguments.peers if peer not in REQUIREMENTS]:
        parser.error(f"unknown peer {unknown[0]!r}; choose from {', '.join(REQUIREMENTS)}")
    status = 0
    for peer in arguments.peers or REQUIREMENTS:
        try:
            install(peer, arguments.python)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{peer} was not installed: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
