"""A rank's entry point. Run by path, so that its interpreter need not have envscale installed.

The measuring code always comes from beside this file, since it must speak the launcher's
protocol. The pool comes from the interpreter's own envscale, if it has one.
"""

import importlib.util
import sys
import types
from pathlib import Path


def _mount(name: str, folder: Path) -> None:
    """Make a package's modules importable from `folder`, without running its __init__."""
    package = sys.modules[name] = types.ModuleType(name)
    package.__path__ = [str(folder)]


def mount_envscale() -> None:
    jobs = Path(__file__).parent
    if importlib.util.find_spec("envscale") is None:
        _mount("envscale", jobs.parent)
    for name in ("jobs", "study", "system"):
        _mount(f"envscale.{name}", jobs.parent / name)
    if importlib.util.find_spec("envscale.tasks") is None:  # an older envscale
        _mount("envscale.tasks", jobs.parent / "tasks")


if __name__ in ("__main__", "__mp_main__"):  # a spawned worker runs this file again
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    mount_envscale()
    sys.path.append(str(Path.cwd()))  # for env.id=module:name; last, so that it hides nothing

if __name__ == "__main__":
    from envscale.jobs.rank import main

    main()
