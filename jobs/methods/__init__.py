"""Every way of stepping, by name. Importing this loads none of their packages."""

from envscale.jobs.methods.base import Method
from envscale.jobs.spec import RankSpec
from envscale.jobs.stepper import Stepper


class _Declared(Method):
    def __init__(self, name: str) -> None:
        self.name = self.description = name
        self.rank_per_numa_node = name.endswith("numa")
        self.asynchronous = name.endswith(("_async", "numa"))

    def open(self, rank: RankSpec) -> Stepper:
        raise NotImplementedError(self.name)


_NAMES = "forloop subprocess native_sync native_async native_numa lanes process"
_PEERS = "envpool_sync envpool_async envpool_numa ale_vector"
METHODS: dict[str, Method] = {name: _Declared(name) for name in f"{_NAMES} {_PEERS}".split()}
