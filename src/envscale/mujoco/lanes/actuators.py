"""Actuators and fixed tendons, as the sums over dofs that csrc/lanes/forces.h reads."""

import itertools

import mujoco
import numpy as np

from envscale._native import lib
from envscale.mujoco.lanes.features import integrator_of, refusal, word
from envscale.mujoco.lanes.tree import Record, Tree


def actuator_records(model: mujoco.MjModel, tree: Tree) -> dict[str, list[Record]]:
    """The `wraps` and `actuators` of an es_lanes_model."""
    dofs = model.jnt_dofadr[model.wrap_objid].tolist()
    is_implicit = integrator_of(model) == "implicitfast"
    tendons = [
        {
            "first_wrap": first,
            "wrap_end": first + count,
            "act": -1,
            "is_on_chain": is_implicit and _form_a_chain(model, dofs[first : first + count]),
        }
        for first, count in zip(model.tendon_adr, model.tendon_num, strict=True)
    ]
    actuators = []
    for index, target in enumerate(model.actuator_trnid[:, 0]):
        if word(mujoco.mjtTrn, model.actuator_trntype[index]) == "tendon":
            record = tendons[target]
        else:
            own = np.flatnonzero(model.dof_jntid == target).tolist()
            record = {"first_wrap": len(dofs), "wrap_end": len(dofs) + len(own)}
            dofs += own
        early = bool(model.actuator_actearly[index])
        actuators.append(record | {"act": model.actuator_actadr[index], "acts_early": early})
    actuators += tendons
    if sum(each.get("is_on_chain", False) for each in actuators) > lib.ES_LANES_MAX_CHAINS:
        most = f"more than {lib.ES_LANES_MAX_CHAINS} tendons and actuators"
        raise refusal([f"{most} along chains of joints, under implicitfast"])
    wraps = [
        {"qpos": tree.place(model.jnt_qposadr[model.dof_jntid[dof]]), "dof": tree.place(dof)}
        for dof in dofs
    ]
    return {"wraps": wraps, "actuators": actuators}


def _form_a_chain(model: mujoco.MjModel, dofs: list[int]) -> bool:
    for upper, dof in itertools.pairwise(sorted(dofs)):
        while dof > upper:
            dof = model.dof_parentid[dof]
        if dof != upper:
            return False
    return len(dofs) > 1
