"""Every way of stepping, by name. Importing this loads none of their packages."""

import dataclasses
from typing import TYPE_CHECKING

from envscale.jobs.methods.ale_vector import AleVector
from envscale.jobs.methods.base import Method
from envscale.jobs.methods.brax import Brax
from envscale.jobs.methods.envpool import EnvPoolAsync, EnvPoolNuma, EnvPoolSync
from envscale.jobs.methods.mujoco_batch import MujocoBatch
from envscale.jobs.methods.own import (
    Lanes,
    NativeAsync,
    NativeAuto,
    NativeNuma,
    NativeSync,
    Process,
    ProcessAsync,
    ProcessNuma,
    Separate,
)
from envscale.jobs.methods.python_envs import ForLoop, Subprocess
from envscale.jobs.methods.rllib import RLlib, RLlibPpo
from envscale.jobs.methods.sample_factory import SampleFactory

if TYPE_CHECKING:  # every rank imports this file
    from envscale.study.result import CellResult

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        ForLoop(),
        Subprocess(),
        Process(),
        ProcessAsync(),
        ProcessNuma(),
        AleVector(),
        MujocoBatch(),
        RLlib(),
        RLlibPpo(),
        SampleFactory(),
        Brax(),
        EnvPoolSync(),
        EnvPoolAsync(),
        EnvPoolNuma(),
        NativeSync(),
        NativeAsync(),
        NativeNuma(),
        NativeAuto(),
        Separate(),
        Lanes(),
    )
}


def described(result: "CellResult") -> "CellResult":
    """With what its method has to say about the cell, which a result keeps for its readers."""
    cell = result.spec
    if (method := METHODS.get(cell.method.name)) is None:
        return result
    return dataclasses.replace(
        result,
        caveat=method.caveat(cell),
        approximate=method.approximate,
        recipe=method.recipe(cell),
    )
