"""Where the nodes of a job meet. They all see the study's folder, so no port is opened."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from envscale.launcher.run.rank import RankError
from envscale.study.records import from_json, to_json
from envscale.system.files import write_whole

_Value = TypeVar("_Value")

_POLL_SECONDS = 0.05
_LEAD_SECONDS = 1.0  # for the last node's file to reach the others


@dataclass(frozen=True)
class Barrier:
    """It has no time limit: each node's own work has one, and a job ends if a node dies."""

    folder: Path = Path()  # new for each repeat; one node alone never touches it
    node: int = 0
    nodes: int = 1

    def gather(
        self, name: str, kind: type[_Value], value: _Value, despite_failure: bool = False
    ) -> list[_Value]:
        """Each node's value, once all have given one under this name."""
        if self.nodes == 1:
            return [value]
        paths = [self.folder / f"{name}.{node}" for node in range(self.nodes)]
        self.folder.mkdir(parents=True, exist_ok=True)
        # A result holds the cell's secrets.
        write_whole(paths[self.node], to_json(value), durable=False, private=True)
        while not self._listing().issuperset(paths):
            if not despite_failure:
                self.check()
            time.sleep(_POLL_SECONDS)
        return [from_json(kind, path.read_text()) for path in paths]

    def start_time(self) -> float:
        """The Unix time at which every node starts. Each asks once its ranks are ready."""
        last_ready = max(self.gather("ready", float, time.time()))
        return last_ready + _LEAD_SECONDS if self.nodes > 1 else last_ready

    def fail(self) -> None:
        """Tell the other nodes, whose ranks might wait for this one's for ever."""
        if self.nodes > 1:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "failed").touch()

    def check(self) -> None:
        if self.nodes > 1 and self.folder / "failed" in self._listing():
            raise RankError("")  # the node that failed gives the reason

    def _listing(self) -> set[Path]:
        """Unlike a test for one file, a listing refreshes NFS's cache."""
        return set(self.folder.iterdir())
