"""Traces a task's hooks into four graphs, and settles what an env must keep for them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from envscale.errors import UnsupportedError
from envscale.mujoco.language import checksums
from envscale.mujoco.language.builtin import BuiltinEnv, BuiltinTask, BuiltinTracer
from envscale.mujoco.language.compiler.graph import Graph, Node, Op
from envscale.mujoco.language.compiler.simplify import simplify
from envscale.mujoco.language.compiler.verify import verify
from envscale.mujoco.language.env import Declared, Env
from envscale.mujoco.language.layout import STATE_BITS, Layout, Place, Space
from envscale.mujoco.language.task import Report, Task, run_before_step, run_report, run_reset
from envscale.mujoco.language.tracing.array import Traced, lift
from envscale.mujoco.language.tracing.proxy import numpy_proxied
from envscale.mujoco.language.tracing.tracer import FIRST_BLOCK, Tracer

PROGRAMS = ("start", "observe", "before", "step")  # es_mujoco_rules's, in the order of their runs


class Hooks:
    """`graphs` are simplified, and their loads and stores have places that `layout` can address."""

    report: Report  # of a step
    observation_count: int
    info_count: int

    def __init__(self, task: Task) -> None:
        self.task, self.layout, self.declared = task, Layout(task.model), Declared()
        with numpy_proxied(task):
            self.graphs = {program: self._trace(program) for program in PROGRAMS}
        is_builtin = isinstance(task, BuiltinTask)
        if is_builtin and not all(graph.rounds_as_numpy for graph in self.graphs.values()):
            raise UnsupportedError("this NumPy's dot rounds in a way that envscale does not know")
        self.checksum = "" if is_builtin else checksums.of_graphs(self.graphs.values())
        for graph in self.graphs.values():
            verify(graph)
            simplify(graph)
        if not is_builtin:
            self._choose_state_parts()
            self._keep_model_values()
            self._carry_outputs()
            self._keep_parameters()
        self._begin_afresh(is_builtin=is_builtin)
        for graph in self.graphs.values():
            verify(graph)

    def nodes(self, *ops: Op) -> Iterator[Node]:
        return (node for graph in self.graphs.values() for node in graph.nodes if node.op in ops)

    def _trace(self, program: str) -> Graph:
        task = self.task
        if isinstance(task, BuiltinTask):
            tracer: Tracer = BuiltinTracer(self.layout, task)
            env: Env = BuiltinEnv(task, tracer, self.declared)  # type: ignore[arg-type]
        else:
            tracer = Tracer(self.layout)
            env = Env(task.model, task.substeps, tracer, self.declared)
        with tracer.recording():
            if program == "start":
                run_reset(task, env)
            elif program != "before":
                self._report(env, tracer, after_step=program == "step")
            elif not isinstance(task, BuiltinTask):
                run_before_step(task, env, _action(task.action_space, tracer))
        return tracer.graph

    def _report(self, env: Env, tracer: Tracer, *, after_step: bool) -> None:
        report = self.report = run_report(self.task, env, after_step=after_step)
        observation = report.observation
        parts = list(observation.values()) if isinstance(observation, Mapping) else [observation]
        count = tracer.deliver("observation", parts)
        if after_step and count != self.observation_count:
            raise ValueError("observe gives another shape after a step than after a reset")
        self.observation_count = count
        infos = list(report.infos.values())
        if outcome := report.outcome:
            infos += outcome.infos.values()
            reward, ends = lift(outcome.reward), lift(outcome.terminated).astype(bool)
            tracer.graph.add(Op.FINISH, reward.values.item(), ends.values.item())
        self.info_count = tracer.deliver("info", infos)
        if isinstance(self.task, BuiltinTask) and (point := self.task.tracked(env)) is not None:
            env.tracked_before(point.size)[:] = point

    def _places(self, space: Space, *ops: Op) -> list[Place]:
        found = {node.detail for node in self.nodes(*ops) if node.detail.space is space}
        return sorted(found, key=lambda place: (place.name, place.offset))

    def _choose_state_parts(self) -> None:
        names = {"ctrl", *(place.name for place in self._places(Space.STATE, Op.LOAD, Op.STORE))}
        if self.task.model.nmocap:
            names |= {"mocap_pos", "mocap_quat"}
        for name in names:
            self.layout.state_parts |= STATE_BITS[name]

    def _keep_model_values(self) -> None:
        for place in self._places(Space.MODEL, Op.STORE):
            self.layout.keep_model_values(place.name, [place.offset])

    def _carry_outputs(self) -> None:
        """An engine has an env's outputs only just after its physics, so not in `before_step`."""
        for node in self.graphs["before"].nodes:
            if node.op is Op.LOAD and node.detail.space is Space.OUTPUT:
                node.detail = node.detail._replace(space=Space.CARRIED)
        for place in self._places(Space.CARRIED, Op.LOAD):
            self.layout.keep(Space.CARRIED, place.name, [place.offset])
            for graph in self.graphs["observe"], self.graphs["step"]:
                output = graph.add(Op.LOAD, detail=place._replace(space=Space.OUTPUT))
                graph.add(Op.STORE, output, detail=place)

    def _keep_parameters(self) -> None:
        """Last in the memory, since a seed leaves them alone."""
        for name, default in self.declared.parameters.items():
            self.layout.keep(Space.PARAMETER, name, range(default.size))

    def _begin_afresh(self, *, is_builtin: bool) -> None:
        graph = self.graphs["start"]
        graph.block = FIRST_BLOCK
        posed = {} if is_builtin else self._posed_by_model()
        for offset, constant in enumerate(self.layout.initial_state().tolist()):
            value = graph.add(Op.LOAD, detail=posed[offset]) if offset in posed else constant
            graph.add(Op.STORE, value, detail=Place(Space.ROW, "state", offset))
        for place in self.layout.slots:
            if not is_builtin and place.space is Space.MEMORY:
                graph.add(Op.STORE, 0.0, detail=place)

    def _posed_by_model(self) -> dict[int, Place]:
        """What mj_resetData copies to each offset of the state, of fields that may be expanded."""
        model, start = self.task.model, self.layout.state_offset
        places = {start("qpos") + i: Place(Space.MODEL, "qpos0", i) for i in range(model.nq)}
        of_mocap = np.flatnonzero(np.repeat(model.body_mocapid >= 0, 3)).tolist()
        for offset, index in enumerate(of_mocap, start("mocap_pos")):
            places[offset] = Place(Space.MODEL, "body_pos", index)
        return places


def _action(space: Any, tracer: Tracer) -> Traced:
    action = tracer.array(Space.ROW, "controls", space.shape, False)
    return action[()].astype(np.int64) if isinstance(space, Discrete) else action.copy()
