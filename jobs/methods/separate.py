"""A one-thread native pool in a process of its own on each CPU.

They share nothing, so their sum is what the machine can give: the mark for one pool's threads.
"""

from envscale.jobs.methods.native import NativeSync
from envscale.study.spec import CellSpec


class Separate(NativeSync):
    name = "separate"
    rank_per_worker = True

    def caveat(self, cell: CellSpec) -> str:
        return "the sum of independent one-thread processes; no process receives a whole batch"

    def recipe(self, cell: CellSpec) -> str:
        return ""
