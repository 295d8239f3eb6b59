"""The one interface behind which every way of stepping sits."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from envscale.jobs.envs.families import family_of, simulator_packages
from envscale.jobs.envs.kinds import Kind
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, RankSpec

_FILES = Path(__file__).parents[2] / "conf" / "method"
_DISTRIBUTIONS = {"ale_py": "ale-py", "cv2": "opencv-python-headless", "ray": "'ray[rllib]'"}


class Method(ABC):
    """A way of stepping. Only `open` may import the method's package."""

    name: str
    peer: str | None = None  # its key in peers.REQUIREMENTS, if it has an interpreter of its own
    rank_per_numa_node = False
    spans_numa_nodes = False  # one rank, on the CPUs that a rank per node would get
    rank_per_worker = False
    asynchronous = False  # whether batch_size may be less than num_envs
    approximate = False  # whether it matches the reference only within a tolerance
    kinds: tuple[Kind, ...] = ()  # of the users' own envs that it can step
    whole_windows = ""  # why it cannot take short turns, nor pause between steps, if it cannot
    setup_seconds = 5.0  # a rough cost of starting one rank, for time estimates
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # of the options that are words

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        """Its packaged file. Only the launcher reads that: a peer's interpreter may lack PyYAML."""
        import yaml

        return dict(yaml.safe_load((_FILES / f"{self.name}.yaml").read_text()))

    @property
    def options(self) -> dict[str, Any]:
        """The keys of method.options, with their defaults."""
        return dict(self._defaults.get("options", {}))

    def shape(
        self, env: EnvSpec, workers: int, num_envs: int | None = None, batch_size: int | None = None
    ) -> tuple[int, int]:
        """`num_envs` and `batch_size`, with this method's defaults for those not given.

        A synchronous method steps all its envs at once, whatever `batch_size` asks.
        """
        if num_envs is None:
            num_envs = workers * self._defaults.get("envs_per_worker", {}).get(family_of(env.id), 1)
            if self.asynchronous:
                num_envs = max(num_envs, batch_size or 0)
        if not self.asynchronous:
            return num_envs, num_envs
        return num_envs, batch_size or max(1, num_envs // 2)

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        """The modules that a rank must be able to import."""
        return simulator_packages(env)

    def missing(self, module: str, method: MethodSpec) -> str:
        """What to tell a user whose interpreter lacks one of `packages`."""
        python = self.interpreter(method)
        pip = f"{python} -m pip" if python else "pip"
        if module == "envscale":
            return f"envscale is not installed; in its source folder run `{pip} install .`"
        if self.peer and not method.python and module != "dm_control":
            return f"{module} is not installed; run `python -m envscale.jobs.peers {self.peer}`"
        package = _DISTRIBUTIONS.get(module, module)
        return f"{module} is not installed; run `{pip} install {package}`"

    def interpreter(self, method: MethodSpec) -> str | None:
        """The Python of its ranks, unless that is the launcher's own."""
        from envscale.jobs.peers import peer_python

        if method.python:
            return os.path.expanduser(method.python)  # noqa: PTH111 (a Path would drop "./")
        return str(peer_python(self.peer)) if self.peer else None

    def option(self, cell: CellSpec, name: str) -> Any:
        return cell.method.options[name] if name in cell.method.options else self.options[name]

    def refusal(self, cell: CellSpec) -> str | None:
        """Why this method cannot run the cell even when installed, and what to do instead."""
        return None

    def caveat(self, cell: CellSpec) -> str:
        """How its work differs from that of the other methods, for a table's footnote."""
        return ""

    def recipe(self, cell: CellSpec) -> str:
        """A Python expression that makes the same pool."""
        return ""

    @abstractmethod
    def open(self, rank: RankSpec) -> Stepper:
        """Make the pool and reset it."""


def call_text(function: str, *arguments: str, **keywords: Any) -> str:
    """Source code for a call. `arguments` are source already; `keywords` are values."""
    named = (f"{key}={value!r}" for key, value in keywords.items())
    return f"{function}({', '.join([*arguments, *named])})"
