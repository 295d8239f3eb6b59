"""The one interface behind which every way of stepping sits."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from envscale.jobs.envs.families import Kind, family_of, is_playground, simulator_packages
from envscale.jobs.methods.stepper import Stepper
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec, RankSpec

_FILES = Path(__file__).parents[2] / "conf" / "method"
_DISTRIBUTIONS = {"ale_py": "ale-py", "cv2": "opencv-python-headless", "ray": "'ray[rllib]'"}


@dataclass(frozen=True)
class Method:
    """A way of stepping. Only `open` may import the method's package."""

    name: str
    asynchronous: bool = False  # whether batch_size may be less than num_envs
    rank_per_numa_node: bool = False
    spans_numa_nodes: bool = False  # one rank, on the CPUs that a rank per node would get

    rank_per_worker = False
    peer = ""  # its key in peers.REQUIREMENTS, if it has an interpreter of its own
    only_family = ""  # of the envs that it can step, if there is just one
    approximate = False  # whether it matches the reference only within a tolerance
    whole_windows = ""  # why it cannot take short turns, nor pause between steps, if it cannot
    setup_seconds = 3.0  # a rough cost of starting one rank, for time estimates
    kinds: ClassVar[tuple[Kind, ...]] = ()  # of the users' own envs that it can step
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

    def option(self, cell: CellSpec, name: str) -> Any:
        return cell.method.options[name] if name in cell.method.options else self.options[name]

    def shape(
        self, env: EnvSpec, workers: int, num_envs: int | None = None, batch_size: int | None = None
    ) -> tuple[int, int]:
        """`num_envs` and `batch_size`, with this method's defaults for those not given.

        A synchronous method steps all its envs at once, whatever `batch_size` asks.
        """
        usual = workers * self._defaults.get("envs_per_worker", {}).get(family_of(env.id), 1)
        if not self.asynchronous:
            return num_envs or usual, num_envs or usual
        num_envs = num_envs or max(usual, batch_size or 0)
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

    def refusal(self, cell: CellSpec) -> str | None:
        """Why this method cannot run the cell even when installed, and what to do instead."""
        if self.only_family not in ("", family_of(cell.env.id)):
            example = "pong" if self.only_family == "atari" else "ant"
            return f"{self.name} runs only the {self.only_family} family, such as env={example}"
        if self.only_family and is_playground(cell.env.id):
            return f"{self.name} runs only Gymnasium's MuJoCo tasks; use method=lanes"
        return None

    def caveat(self, cell: CellSpec) -> str:
        """How its work differs from that of the other methods, for a table's footnote."""
        return ""

    def recipe(self, cell: CellSpec) -> str:
        """A Python expression that makes the same pool."""
        return ""

    def open(self, rank: RankSpec) -> Stepper:
        """Make the pool and reset it."""
        raise NotImplementedError


class Command(Method):
    """A user's own program, which the launcher starts in the place of a pool."""

    whole_windows = "a program runs to its end"
    setup_seconds = 1.0

    def shape(
        self, env: EnvSpec, workers: int, num_envs: int | None = None, batch_size: int | None = None
    ) -> tuple[int, int]:
        """These mean nothing unless the command names them."""
        num_envs = num_envs or max(workers, batch_size or 0)
        return num_envs, batch_size or num_envs

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return ()


def call_text(function: str, /, *arguments: str, **keywords: Any) -> str:
    """Source code for a call. `arguments` are source already; `keywords` are values."""
    named = (f"{key}={value!r}" for key, value in keywords.items())
    return f"{function}({', '.join([*arguments, *named])})"
