"""Equalities, and the limits of tendons and ball joints, as es_lanes_constraints."""

from collections.abc import Iterator

import mujoco
import numpy as np

from envscale._native import lib
from envscale.mujoco.lanes.features import is_disabled, label, refusal, word
from envscale.mujoco.lanes.tree import Record, Tree

_ROWS = {lib.ES_LANES_CONNECT: 3, lib.ES_LANES_WELD: 6}  # the others have one


def constraint_records(model: mujoco.MjModel, tree: Tree, wraps: list[Record]) -> list[Record]:
    """Adds to `wraps` each joint that is in an equality."""
    records: list[Record] = []
    if not is_disabled(model, "EQUALITY", "CONSTRAINT"):
        records += [_equality(model, tree, wraps, index) for index in range(model.neq)]
    if not is_disabled(model, "LIMIT", "CONSTRAINT"):
        records += _limits(model, tree)
    if sum(_ROWS.get(record["type"], 1) for record in records) > lib.ES_LANES_MAX_JOINT_ROWS:
        what = "rows of equalities, and of limits on tendons and ball joints"
        raise refusal([f"more than {lib.ES_LANES_MAX_JOINT_ROWS} {what}"])
    return records


def _equality(model: mujoco.MjModel, tree: Tree, wraps: list[Record], index: int) -> Record:
    kind, name = word(mujoco.mjtEq, model.eq_type[index]), label(model.equality(index))
    objects = [int(model.eq_obj1id[index]), int(model.eq_obj2id[index])]
    record: Record = {"id": index, "objects": objects, "starts_active": model.eq_active0[index]}
    if kind in ("connect", "weld"):
        has_sites = word(mujoco.mjtObj, model.eq_objtype[index]) == "site"
        bodies = model.site_bodyid[objects].tolist() if has_sites else objects
        links = tree.link_of_body[bodies].tolist()
        if not any(links):
            raise refusal([f"a {kind} between two bodies that no joint moves ({name})"])
        record |= {"has_sites": has_sites, "bodies": bodies, "links": links}
    elif kind == "tendon":
        record["wraps"] = [_wraps_of(model, tendon) for tendon in objects if tendon >= 0]
    elif kind == "joint":
        joints = [joint for joint in objects if joint >= 0]
        record["wraps"] = [[at, at + 1] for at in range(len(wraps), len(wraps) + len(joints))]
        wraps += [{"qpos": model.jnt_qposadr[j], "dof": model.jnt_dofadr[j]} for j in joints]
    else:
        raise refusal([f"a {kind} equality ({name})"])
    return record | {"type": getattr(lib, f"ES_LANES_{kind.upper()}")}


def _limits(model: mujoco.MjModel, tree: Tree) -> Iterator[Record]:
    for tendon in np.flatnonzero(model.tendon_limited).tolist():
        yield {"type": lib.ES_LANES_TENDON_LIMIT, "id": tendon, "wraps": [_wraps_of(model, tendon)]}
    joints = [link.joint for link in tree.links]
    is_ball = model.jnt_type == int(mujoco.mjtJoint.mjJNT_BALL)
    for joint in np.flatnonzero(model.jnt_limited & is_ball).tolist():
        yield {"type": lib.ES_LANES_BALL_LIMIT, "id": joint, "links": [joints.index(joint)]}


def _wraps_of(model: mujoco.MjModel, tendon: int) -> list[int]:
    return [model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon]]
