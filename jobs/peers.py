"""Make the interpreters of the peers that need other versions than envscale's.

python -m envscale.jobs.peers [--python PYTHON] [NAME...]
"""

import argparse
import os
import shlex
import shutil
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
    "envpool": ("--upgrade", "--only-binary=envpool", "envpool"),
}
_BY_DEFAULT = ("rllib", "sample_factory", "brax")
_FINISHED = "installed"
_LEAST_MINOR_FOR_ENVPOOL = 12  # its releases after 1.2.5 have no wheel for Python 3.11


def peer_folder(peer: str) -> Path:
    """By default inside envscale's own environment, which the compute nodes can already see."""
    root = os.environ.get("ENVSCALE_PEERS") or Path(sys.prefix, "envscale-peers")
    return Path(root).expanduser().absolute() / peer


def peer_python(peer: str) -> Path:
    return peer_folder(peer) / "bin" / "python"


def is_installed(peer: str) -> bool:
    return (peer_folder(peer) / _FINISHED).exists()


def install(peer: str, base_python: str) -> None:
    """Safe to run again: it finishes what an interrupted run left."""
    for command in (
        [base_python, "-m", "venv", str(peer_folder(peer))],
        [str(peer_python(peer)), "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]],
    ):
        print(shlex.join(command), file=sys.stderr, flush=True)
        subprocess.run(command, check=True)
    (peer_folder(peer) / _FINISHED).touch()


def python_for_envpool() -> str:
    """The oldest that the newest EnvPool supports, since a new Python's wheels come late."""
    if sys.version_info.minor >= _LEAST_MINOR_FOR_ENVPOOL:
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    uv = Path("~/.local/share/uv/python").expanduser()
    for minor in range(_LEAST_MINOR_FOR_ENVPOOL, _LEAST_MINOR_FOR_ENVPOOL + 5):
        name = f"python3.{minor}"
        managed = [path for root in (pyenv, uv) for path in sorted(root.glob(f"*/bin/{name}"))]
        for python in filter(None, (shutil.which(name), *managed)):
            works = subprocess.run([python, "-c", "import ensurepip"], capture_output=True)
            if works.returncode == 0:  # a shim may stand for a version that is not in use
                return str(python)
    print("found no Python 3.12 or later, so EnvPool will not be the newest", file=sys.stderr)
    return sys.executable


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m envscale.jobs.peers",
        description="Make a virtual environment for each peer, in ENVSCALE_PEERS if that is set.",
    )
    parser.add_argument("peers", nargs="*", metavar="NAME", help=", ".join(REQUIREMENTS))
    parser.add_argument("--python", help="for the frameworks, Python 3.11 or 3.12")
    arguments = parser.parse_args()
    if unknown := [peer for peer in arguments.peers if peer not in REQUIREMENTS]:
        parser.error(f"unknown peer {unknown[0]!r}; choose from {', '.join(REQUIREMENTS)}")
    status = 0
    for peer in arguments.peers or _BY_DEFAULT:
        try:
            usual = python_for_envpool() if peer == "envpool" else sys.executable
            install(peer, arguments.python or usual)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{peer} was not installed: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
