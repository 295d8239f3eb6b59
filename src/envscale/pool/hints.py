"""What `make` says of a call that is slow, would be wrong, or is meant for another library."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from envscale.pool.task import UnsupportedError

_PACKAGE = str(Path(__file__).parent.parent)
_INSTEAD_OF = {
    "env_type": "leave it out, as every pool is a Gymnasium vector env",
    "seed": "call reset(seed=...)",
    "thread_affinity_offset": "pass cpus=[...]",
    "dtype": "wrap the pool in gymnasium.wrappers.vector.DtypeObservation(envs, dtype)",
    "wrappers": "pass a function that builds one env and wraps it, with engine='native'",
    "vectorization_mode": "leave it out, or choose with engine=",
    "vector_kwargs": "pass autoreset_mode= and copy= themselves",
    "n_envs": "pass num_envs=",
    "num_workers": "pass num_threads=",
    "workers": "pass num_threads=",
}
_said: set[str] = set()


class SlowPathWarning(UserWarning):
    """`engine="auto"` took the process engine for an env that could run in C."""


@contextmanager
def advice_on_foreign_arguments(names: Iterable[str]) -> Iterator[None]:
    """Where a task refuses an argument that other libraries have, say what does its job here."""
    try:
        yield
    except (TypeError, ValueError) as error:
        for name in names:
            if name in _INSTEAD_OF and repr(name) in str(error):
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"make() has no argument {name!r}: {_INSTEAD_OF[name]}") from None
        raise


def warn_of_slow_path(task: str, change: str) -> None:
    """Once in a process, for each thing that there is to say."""
    message = (
        f"{task} is stepped in Python worker processes. To step it several times faster in C, "
        f"{change}. To keep it as it is, pass engine='process'."
    )
    if message not in _said:
        _said.add(message)
        _warn(message, SlowPathWarning)


def warn_of_mujoco_callbacks() -> None:
    if "mujoco" not in sys.modules:
        return
    from envscale.pool.tasks.mujoco import library

    try:
        library.refuse_callbacks()
    except UnsupportedError as error:
        _warn(f"{error} in this process only: set it where each worker builds its env", UserWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Blame the user's line, however deep in envscale this is."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
