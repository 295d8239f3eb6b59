"""Checksums that tell whether a saved state is of this task."""

import hashlib
from collections.abc import Iterable

import mujoco
import numpy as np

from envscale.mujoco import places
from envscale.mujoco.language.compiler.graph import DRAWS, Graph, Node, Op, Value
from envscale.mujoco.language.layout import Place

# What makes two models move differently, as far as every release of MuJoCo compiles it alike.
FIRST_FIELDS = (
    *("opt.timestep", "opt.gravity", "body_parentid", "body_pos", "body_mass", "qpos0"),
    *("jnt_type", "jnt_axis", "jnt_range", "jnt_stiffness", "dof_damping", "dof_armature"),
    *("geom_type", "geom_size", "geom_friction", "actuator_gear"),
)
FIELDS = (
    *FIRST_FIELDS,
    *("opt.integrator", "opt.cone", "opt.impratio", "opt.density", "opt.viscosity", "opt.wind"),
    *("body_quat", "body_ipos", "body_gravcomp", "qpos_spring", "dof_frictionloss"),
    *("jnt_pos", "jnt_limited", "jnt_margin", "jnt_solref", "jnt_solimp", "jnt_actfrcrange"),
    *("geom_pos", "geom_contype", "geom_conaffinity", "geom_condim"),
    *("geom_margin", "geom_solref", "geom_solimp", "pair_friction"),
    *("tendon_range", "tendon_stiffness", "tendon_damping", "wrap_prm", "actuator_trnid"),
    *("actuator_ctrlrange", "actuator_forcerange", "actuator_actrange"),
    *("actuator_gainprm", "actuator_biasprm", "actuator_dynprm"),
)
# Users also edit these, which the built-in tasks' stored identities leave out.
OF_TASKS = (
    *FIELDS,
    *("hfield_data", "hfield_size", "site_pos", "sensor_type", "sensor_objid", "eq_data"),
)


def of_model(layout: list[int], model: mujoco.MjModel, fields: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for values in (layout, *(places.model_field(model, name) for name in fields)):
        # Rounded, because releases compile a model to different last bits.
        digest.update((np.round(np.asarray(values, np.float64), 6) + 0.0).tobytes())
    return digest.hexdigest()[:12]


def of_graphs(graphs: Iterable[Graph]) -> str:
    """Of what the hooks compute, as they were traced. It is the same on any machine."""
    digest = hashlib.sha256()
    for graph in graphs:
        names: dict[Value, str] = {}
        for node in graph.nodes:
            # NumPy may give a constant other last bits elsewhere, and BLAS need not fuse.
            inputs = [names[x] if isinstance(x, Node) else f"{x:.9g}" for x in node.inputs]
            if node.op is Op.FMA:
                names[node] = _name(Op.ADD, None, _name(Op.MULTIPLY, None, *inputs[:2]), inputs[2])
            elif node.op in DRAWS:
                names[node] = _name(node.op, digest.hexdigest())
            else:
                names[node] = _name(node.op, _detail(node), *inputs)
            if node.has_effect and node.op is not Op.REQUIRE_FINITE:
                digest.update(names[node].encode())
    return digest.hexdigest()[:12]


def _detail(node: Node) -> object:
    if isinstance(place := node.detail, Place):
        return place.space.name, place.name, place.offset
    if node.op is Op.LOOKUP:
        return [f"{value:.9g}" for value in np.frombuffer(node.detail)]
    return (node.detail[0].__name__, node.detail[1]) if node.op is Op.UFUNC else node.detail


def _name(op: Op, detail: object, *inputs: str) -> str:
    return hashlib.sha256(f"{op.name} {detail} {inputs}".encode()).hexdigest()
