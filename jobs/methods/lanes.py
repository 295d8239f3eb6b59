"""envscale's SIMD physics: one MuJoCo env in each vector lane."""

from collections.abc import Mapping
from typing import ClassVar

from envscale.jobs.families import Family, has_engine
from envscale.jobs.methods.native import NativeSync
from envscale.study.spec import CellSpec


class Lanes(NativeSync):
    name = "lanes"
    engine = "lanes"
    approximate = True
    envs_per_worker: ClassVar[Mapping[Family, int]] = {"mujoco": 128, "dm_control": 256}

    def refusal(self, cell: CellSpec) -> str | None:
        if not has_engine(cell.env.id, "lanes"):
            return f"the lanes engine does not have {cell.env.id}; use method=native_sync"
        return None

    def caveat(self, cell: CellSpec) -> str:
        return "matches MuJoCo within a tolerance on each step, not bit for bit"
