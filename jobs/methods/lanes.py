"""envscale's SIMD physics: one MuJoCo env in each vector lane."""

from collections.abc import Mapping
from typing import ClassVar

from envscale.jobs.families import Family, family_of
from envscale.jobs.methods.native import NativeSync
from envscale.study.spec import CellSpec


class Lanes(NativeSync):
    name = "lanes"
    engine = "lanes"
    approximate = True
    envs_per_worker: ClassVar[Mapping[Family, int]] = {"mujoco": 128}

    def refusal(self, cell: CellSpec) -> str | None:
        if family_of(cell.env.id) != "mujoco":
            return "the lanes engine has MuJoCo locomotion tasks only; use method=native_sync"
        return None

    def caveat(self, cell: CellSpec) -> str:
        return "matches MuJoCo within a tolerance on each step, not bit for bit"
