"""A rank's entry point. Run by path, so that its interpreter need not have envscale installed."""

import importlib.util
import os
import sys
from pathlib import Path


def make_envscale_importable() -> None:
    """For this process, and for the workers that a peer starts afresh.

    Another release of envscale would not speak this launcher's protocol, so it counts as none.
    """
    jobs = Path(__file__).parent
    if installed := importlib.util.find_spec("envscale"):
        version = Path(installed.origin or ".").parent / "version.py"
        if version.exists() and version.read_text() == (jobs.parent / "version.py").read_text():
            return
    folder = str(jobs / "peer_path")
    sys.path.insert(0, folder)
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = f"{folder}{os.pathsep}{inherited}" if inherited else folder


if __name__ in ("__main__", "__mp_main__"):  # a spawned worker runs this file again
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    make_envscale_importable()
    sys.path.append(str(Path.cwd()))  # for env.id=module:name; last, so that it hides nothing

if __name__ == "__main__":
    from envscale.jobs import rank

    rank.main()
