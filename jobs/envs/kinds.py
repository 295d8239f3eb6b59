"""What kind of env a `module:name` is, found out without importing it into this process."""

import functools
import subprocess
import sys
from typing import Literal, get_args

Kind = Literal["c", "python", "multi-agent"]

_PROBE = "from envscale.jobs.envs.kinds import _print_kind; _print_kind()"
_PROBE_SECONDS = 60


@functools.cache
def kind_of(env_id: str, folder: str) -> Kind | None:
    """None if its module cannot be imported here, as may be so on a login node."""
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE, env_id, folder],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    kinds: tuple[Kind, ...] = get_args(Kind)
    return next((kind for kind in kinds if f"\nkind: {kind}\n".encode() in probe.stdout), None)


def _print_kind() -> None:
    """It builds no env, so a function that builds a multi-agent one counts as `python`."""
    from envscale.jobs.envs.reference import users_object

    sys.path.append(sys.argv[2])
    named = users_object(sys.argv[1])
    bases = {base.__name__ for base in getattr(named, "__mro__", ())}
    several = bases & {"ParallelEnv", "AECEnv"} or hasattr(named, "possible_agents")
    kind = "c" if type(named).__name__ == "CEnv" else "multi-agent" if several else "python"
    print(f"\nkind: {kind}")
