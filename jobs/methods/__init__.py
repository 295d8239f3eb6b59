"""Every way of stepping, by name. Importing this loads none of their packages."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from envscale.jobs.methods.ale_vector import AleVector
from envscale.jobs.methods.base import Command, Method
from envscale.jobs.methods.brax import Brax
from envscale.jobs.methods.envpool import EnvPool
from envscale.jobs.methods.frameworks import RLlib, RLlibPpo, SampleFactory
from envscale.jobs.methods.mujoco_batch import MujocoBatch
from envscale.jobs.methods.own import Lanes, Native, Process, Separate
from envscale.jobs.methods.python_envs import ForLoop, PythonEnvMethod, Subprocess
from envscale.study.spec import EnvSpec

if TYPE_CHECKING:  # every rank imports this file
    from envscale.study.result import CellResult

_METHODS = (
    ForLoop("forloop"),
    Subprocess("subprocess"),
    Process("process"),
    Process("process_async", asynchronous=True),
    Process("process_numa", asynchronous=True, rank_per_numa_node=True),
    AleVector("ale_vector", asynchronous=True),
    MujocoBatch("mujoco_batch"),
    RLlib("rllib"),
    RLlibPpo("rllib_ppo"),
    SampleFactory("sample_factory"),
    Brax("brax"),
    EnvPool("envpool_sync"),
    EnvPool("envpool_async", asynchronous=True),
    EnvPool("envpool_numa", asynchronous=True, rank_per_numa_node=True),
    Native("native_sync"),
    Native("native_async", asynchronous=True),
    Native("native_numa", asynchronous=True, rank_per_numa_node=True),
    Native("native_auto", asynchronous=True, spans_numa_nodes=True),
    Separate("separate"),
    Lanes("lanes"),
)
METHODS: dict[str, Method] = {method.name: method for method in _METHODS}
COMMAND_METHODS = {
    "command": Command("command"),
    "command_numa": Command("command_numa", rank_per_numa_node=True),
}


def described(
    result: "CellResult", kind_of: Callable[[EnvSpec], str | None] = lambda _: None
) -> "CellResult":
    """With what its method has to say about the cell, which a result keeps for its readers."""
    cell = result.spec
    if (method := METHODS.get(cell.method.name)) is None:
        return result
    steps_python = isinstance(method, PythonEnvMethod) and result.status == "ok"
    if steps_python and kind_of(cell.env) == "task":
        kwargs = {"task": cell.env.id, **cell.env.kwargs}
        env = dataclasses.replace(cell.env, id="envscale:TaskEnv", kwargs=kwargs)
        cell = dataclasses.replace(cell, env=env)
    return dataclasses.replace(
        result,
        caveat=method.caveat(cell),
        approximate=method.approximate,
        recipe=method.recipe(cell),
    )
