"""A rank's entry point. Run by path, so that its interpreter need not have envscale installed."""

import importlib.util
import os
import sys
import types
from pathlib import Path


def make_envscale_importable() -> None:
    """For this process, and for the workers that a peer starts afresh."""
    jobs = Path(__file__).parent
    if importlib.util.find_spec("envscale") is None:
        folder = str(jobs / "peer_path")
        sys.path.append(folder)
        inherited = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = f"{inherited}{os.pathsep}{folder}" if inherited else folder
        return
    # The pool is the interpreter's own. The measuring code must speak this launcher's protocol.
    for name in ("jobs", "study", "system"):
        package = sys.modules[f"envscale.{name}"] = types.ModuleType(f"envscale.{name}")
        package.__path__ = [str(jobs.parent / name)]


if __name__ in ("__main__", "__mp_main__"):  # a spawned worker runs this file again
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    make_envscale_importable()
    sys.path.append(str(Path.cwd()))  # for env.id=module:name; last, so that it hides nothing

if __name__ == "__main__":
    from envscale.jobs.rank import main

    main()
