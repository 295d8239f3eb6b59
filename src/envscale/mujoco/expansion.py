"""Fields of the model that have a value for each env, in a pool and in a Batch alike.

The user expands a field, or the task draws some of its values. This lays out the rows of both.
csrc/envs/mujoco/set_const.c checks what is written, and takes it up.
"""

import contextlib
import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import unknown_name
from envscale.mujoco import library, places
from envscale.mujoco.places import model_field, pointer_to

Rows = dict[str, NDArray[Any]]  # by field, with a row for each env
# What a task writes, by field: the flat indices, and where an env's memory has their values.
Drawn = Mapping[str, tuple[Sequence[int], Sequence[int]]]

_POSITIVE = ("body_mass", "body_inertia", "geom_size", "site_size")
_NOT_NEGATIVE = (
    *("geom_friction", "pair_friction", "jnt_stiffness", "tendon_stiffness", "tendon_damping"),
    *("dof_damping", "dof_armature", "dof_frictionloss"),
)
_ANY_SIGN = (
    *("body_pos", "body_ipos", "geom_pos", "site_pos", "qpos0", "qpos_spring"),
    *("actuator_gear", "actuator_gainprm", "actuator_biasprm", "actuator_dynprm", "wrap_prm"),
    *("geom_solimp", "pair_solimp", "jnt_solimp", "dof_solimp", "eq_solimp"),
    *("opt.gravity", "opt.wind"),
)
_QUATERNIONS = ("body_iquat", "geom_quat", "site_quat")
_RANGES = ("jnt_range", "jnt_actfrcrange", "actuator_ctrlrange", "actuator_forcerange")
_SOLREFS = ("geom_solref", "pair_solref", "jnt_solref", "dof_solref", "eq_solref")
FIELDS = {
    **dict.fromkeys(_POSITIVE, lib.ES_MUJOCO_POSITIVE),
    **dict.fromkeys(_NOT_NEGATIVE, lib.ES_MUJOCO_NOT_NEGATIVE),
    **dict.fromkeys(_ANY_SIGN, lib.ES_MUJOCO_ANY_SIGN),
    **dict.fromkeys(_QUATERNIONS, lib.ES_MUJOCO_UNIT_LENGTH),
    **dict.fromkeys(_RANGES, lib.ES_MUJOCO_ORDERED),
    **dict.fromkeys(_SOLREFS, lib.ES_MUJOCO_ONE_SIGN),
}
_INERTIAL_FRAME = ("body_ipos", "body_iquat")
_MOVE_BOUNDING_VOLUMES = ("geom_size", "geom_pos", "geom_quat", *_INERTIAL_FRAME)
# From a geom's field to that of the pairs which a tuned model lists in its place.
_MIXED = {f"geom_{name}": f"pair_{name}" for name in ("friction", "solref", "solimp")}
_MEAN_INERTIA = "stat.meaninertia"  # the one statistic that the physics reads
# Lanes writes these into a workspace, so each env must bring its own.
INVWEIGHTS = ("body_subtreemass", "body_invweight0", "dof_invweight0")
_SAVED_MARK = b"model1"


class Models:
    """Owns `pointer`, an `es_mujoco_models *`: `model` for each thread, with any env's values.

    `model` may be a tuned form of `original`, which is the one that the user knows.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        original: mujoco.MjModel,
        num_threads: int,
        scratch_size: int = 0,
    ) -> None:
        self._model, self._original, self._data = model, original, mujoco.MjData(model)
        self._written: Rows = {}
        self._accepted: Rows = {}
        self.in_use: Rows = {}  # by steps: the accepted values, and what derives from them
        self._kept: list[Any] = []  # all else that the C struct points to
        workspaces = ffi.new("void *[]", num_threads + 2)
        mocap_bodies = ffi.new("int32_t[]", np.flatnonzero(model.body_mocapid >= 0).tolist())
        self._kept.append(mocap_bodies)
        fields = {
            "library": library.functions(),
            "model": ffi.cast("void *", model._address),
            "workspaces": workspaces,
            "thread_count": num_threads,
            "scratch_size": scratch_size,
            "warning": self.locate("warning.lastinfo"),
            "warning_kinds": int(mujoco.mjtWarning.mjNWARNING),
            "listed_pair_count": model.npair - original.npair,
            "nmocap": model.nmocap,
            "mocap_bodies": mocap_bodies,
        }
        for name in (
            "pair_geom1",
            "pair_geom2",
            *_MIXED,
            *_MIXED.values(),
            "body_pos",
            "mocap_pos",
        ):
            fields[name] = self.locate(name)

        free = lib.es_mujoco_free_workspace  # `lib` may be gone when the interpreter exits

        def free_workspaces(pointer: Any) -> None:
            for index in range(len(workspaces)):
                free(pointer, index)

        self.pointer = ffi.gc(ffi.new("es_mujoco_models *", fields), free_workspaces)
        library.remove_default_timer()  # last, since some releases start it with each MjData

    def locate(self, name: str) -> places.Place:
        return places.locate(self._model, self._data, name)

    def serve(self, env_count: int, noun: str) -> None:
        """Call this once, before `expand`. `noun` is what an error calls one env."""
        self._freshness = np.zeros(env_count, np.uint8)
        self._noun = ffi.new("char[]", noun.encode())
        self.pointer.env_count, self.pointer.noun = env_count, self._noun
        self.pointer.freshness = pointer_to(self._freshness)

    def draw(self, drawn: Drawn, sets_const: bool) -> None:
        """Call this once, after `serve`. Each env's values then follow its memory."""
        if not drawn:
            return
        for name in drawn if sets_const else ():
            self._refuse_if_fixed(name)
        derived = [*self._derived_from(*drawn), *INVWEIGHTS] if sets_const else []
        for name in (*derived, *drawn):
            self._add_rows(name)
        runs: list[list[int]] = []
        for name, (indices, offsets) in drawn.items():
            self._describe(name)
            expansion = list(self.in_use).index(name)
            for index, offset in zip(map(int, indices), map(int, offsets), strict=True):
                count = runs[-1][3] if runs else 0
                if runs and runs[-1][:3] == [expansion, index - count, offset - count]:
                    runs[-1][3] += 1
                else:
                    runs.append([expansion, index, offset, 1])
        taken_up = np.zeros((self.pointer.env_count, 1 + sum(run[3] for run in runs)), np.uint64)
        self._kept += [c_runs := ffi.new("es_mujoco_drawn[]", runs), taken_up]
        self.pointer.drawn, self.pointer.drawn_count = c_runs, len(runs)
        self.pointer.taken_up, self.pointer.taken_up_size = pointer_to(taken_up), taken_up.shape[1]
        self.pointer.sets_const = sets_const

    def pass_on_to(self, lanes_model: Any) -> None:
        """From the next `set_const` on, this `es_lanes_model *` has every env's values too."""
        self.pointer.set_lanes_env = ffi.addressof(lib, "es_lanes_set_env")
        self.pointer.lanes = lanes_model
        self._derive_all_anew()

    def is_expanded(self, name: str) -> bool:
        return isinstance(name, str) and name in self._written

    def expand(
        self, name: str, rows_of: Callable[[str], NDArray[Any] | None] = lambda _: None
    ) -> NDArray[np.float64]:
        """No step may be running. `rows_of` may give a field's rows in use, to share them."""
        if not self.is_expanded(name):
            self._refuse_if_fixed(name)
            initial = np.array(model_field(self._original, name))
            accepted = _tiled(initial, self.pointer.env_count + 1)
            written, previous = accepted[:-1].copy(), np.empty_like(accepted)
            self._kept += [initial, accepted, written, previous]
            if initial.size:
                self._derive_all_anew()
                for field in (*self._derived_from(name), name):
                    self._add_rows(field, rows_of)
                entry = self._describe(name)
                entry.initial, entry.previous = pointer_to(initial), pointer_to(previous)
                entry.accepted = pointer_to(accepted)
                entry.written = pointer_to(written)  # last, since it puts the others to use
            self._accepted[name], self._written[name] = accepted, written
        view = self._written[name].view(_FieldArray)
        view.field = name
        return view

    def set_const(self) -> None:
        """Take up all that was written, or undo it all. No step may be running."""
        if lib.es_mujoco_has_changes(self.pointer):
            _raise_if_refused(lib.es_mujoco_set_const(self.pointer))

    def save(self, ids: NDArray[np.int32]) -> list[bytes] | None:
        """For each env: a mark, a line of JSON with the fields' names, and their values."""
        if not (names := sorted(self._written)):
            return None
        head = _SAVED_MARK + json.dumps(names).encode() + b"\n"
        return [head + b"".join(self._accepted[name][i].tobytes() for name in names) for i in ids]

    def load(
        self, extras: list[bytes], expand: Callable[[str], object]
    ) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """As `Task.load_extras`. A field that a saved env lacks goes back to the model's value."""
        saved = {extra: self._parse(extra) for extra in extras}
        for name in sorted({name for values in saved.values() for name in values}):
            expand(name)
        if not self._written:
            return []
        for values in saved.values():
            for name, accepted in self._accepted.items():
                accepted[-1] = values.setdefault(name, model_field(self._original, name))
            _raise_if_refused(lib.es_mujoco_check_values(self.pointer))
        pairs = [(self._freshness, np.full(len(extras), lib.ES_MUJOCO_STALE, np.uint8))]
        for name, written in self._written.items():
            rows = np.array([saved[extra][name] for extra in extras])
            pairs += [(written, rows), (self._accepted[name][:-1], rows)]
        return pairs

    def write(self, model: mujoco.MjModel, env_id: int) -> None:
        """Give a copy of the original model one env's values."""
        for name, accepted in self._accepted.items():
            model_field(model, name)[:] = accepted[env_id]
        if self._accepted:
            mujoco.mj_setConst(model, mujoco.MjData(model))
            library.remove_default_timer()

    def _refuse_if_fixed(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"expand takes a field's name, such as 'body_mass', not {name!r}")
        if name not in FIELDS:
            with contextlib.suppress(AttributeError):
                model_field(self._original, name)
                raise ValueError(f"{name} cannot differ between envs; these can: {tuple(FIELDS)}")
            raise ValueError(unknown_name("model field", name, FIELDS))
        if name in _MOVE_BOUNDING_VOLUMES and "geom_rbound" not in self._derived_from("geom_size"):
            raise ValueError(f"{name} can differ between envs only on a newer MuJoCo")
        if name == "wrap_prm" and (self._model.wrap_type != mujoco.mjtWrap.mjWRAP_JOINT).any():
            raise ValueError(
                "wrap_prm cannot differ between envs: a spatial tendon keeps ids there"
            )

    def _derived_from(self, *names: str) -> list[str]:
        """Found by trying, since what mj_setConst derives depends on the release."""
        trial, rng = copy.copy(self._model), np.random.default_rng(0)
        for name in names:
            values = model_field(trial, name)
            _change(trial, name, np.arange(values.size), rng.uniform(1.1, 1.5, values.size), 0.01)
        with library.silenced_warnings():
            mujoco.mj_setConst(trial, self._data)
        arrays = [each for each in dir(trial) if isinstance(getattr(trial, each), np.ndarray)]
        derived = [
            field
            for field in (*arrays, _MEAN_INERTIA)
            if not np.array_equal(_own_part(trial, field), _own_part(self._model, field))
        ]
        if any(name.endswith(("_pos", "_ipos", "quat")) for name in names):
            # Only special values would show these.
            derived += [each for each in arrays if each.endswith("_sameframe")]
        if self.pointer.listed_pair_count:
            derived += [_MIXED[name] for name in names if name in _MIXED]
        return derived

    def _add_rows(
        self, name: str, rows_of: Callable[[str], NDArray[Any] | None] = lambda _: None
    ) -> None:
        if name not in self.in_use:
            initial = np.array(_own_part(self._model, name))
            if (rows := rows_of(name)) is None:
                rows = _tiled(initial, self.pointer.env_count)
            else:
                initial = np.array(model_field(self._model, name))
            self._kept.append(initial)
            self.pointer.expansions[len(self.in_use)] = {
                "place": self.locate(name),
                "size": rows[0].nbytes,
                "rows": pointer_to(rows),
                "initial": pointer_to(initial),
            }
            self.in_use[name] = rows
        self.pointer.expansion_count = len(self.in_use)

    def _describe(self, name: str) -> Any:
        """Give a written field's `es_mujoco_expansion` what its checks need."""
        entry, rows = self.pointer.expansions[list(self.in_use).index(name)], self.in_use[name]
        self._kept.append(c_name := ffi.new("char[]", name.encode()))
        entry.name, entry.bound = c_name, FIELDS.get(name, lib.ES_MUJOCO_ANY_SIGN)
        entry.columns = rows.shape[2] if rows.ndim > 2 else 0
        return entry

    def _derive_all_anew(self) -> None:
        if self.in_use:
            self._freshness[:] = lib.ES_MUJOCO_STALE

    def _parse(self, extra: bytes) -> Rows:
        if not extra:
            return {}
        head, _, body = extra.partition(b"\n")
        try:
            names = json.loads(head.removeprefix(_SAVED_MARK))
            if not head.startswith(_SAVED_MARK) or not set(names) <= set(FIELDS):
                raise ValueError
            defaults = [model_field(self._original, name) for name in names]
            *parts, rest = np.split(
                np.frombuffer(body), np.cumsum([each.size for each in defaults])
            )
            if rest.size:
                raise ValueError
            shaped = [part.reshape(each.shape) for part, each in zip(parts, defaults, strict=True)]
        except (ValueError, TypeError, RecursionError):
            raise ValueError("the state is damaged: its envs are not of this task's size") from None
        return dict(zip(names, shaped, strict=True))


class _FieldArray(np.ndarray[Any, Any]):
    """It names its field when it is given the wrong shape."""

    field: str | None = None  # views and results of it have none

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            super().__setitem__(index, value)
        except ValueError as error:
            if self.field is None:
                raise
            raise ValueError(f"{self.field} has the shape {self.shape}: {error}") from None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


def drawn_trials(model: mujoco.MjModel, drawn: Drawn, sets_const: bool) -> Iterator[mujoco.MjModel]:
    """One copy, with other values in turn where the task draws them, to show all that follows them.

    The first is the mildest. Far ones show what takes the greater or the lesser of two values.
    """
    trial, rng = copy.copy(model), np.random.default_rng(0)
    data = mujoco.MjData(trial)
    for scale, shift, spread in (
        (1.1, 0, 0),
        (1.1, 0.01, 0),
        (1, 0.01, 0.4),
        (100, 1, 0),
        (0.01, 0, 0),
    ):
        for name, (indices, _) in drawn.items():
            model_field(trial, name)[:] = model_field(model, name)
            scales = scale * rng.uniform(1 - spread, 1 + spread, len(indices))
            _change(trial, name, np.asarray(indices), scales, shift)
        if sets_const:
            with library.silenced_warnings():
                mujoco.mj_setConst(trial, data)
        yield trial
    library.remove_default_timer()


def _change(
    model: mujoco.MjModel, name: str, indices: NDArray[Any], scales: NDArray[Any], shift: float
) -> None:
    values = model_field(model, name)
    changed = values.copy()
    changed.flat[indices] = values.flat[indices] * scales + (0 if name in _POSITIVE else shift)
    if name.endswith("quat"):
        changed /= np.linalg.norm(changed, axis=1, keepdims=True)
    # MuJoCo refuses to move the inertial frame of a body that it has compiled as simple.
    rows = model.body_simple == 0 if name in _INERTIAL_FRAME else slice(None)
    values[rows] = changed[rows]


def _own_part(model: mujoco.MjModel, name: str) -> NDArray[Any]:
    """The bodies' bounding volumes come first. Those of meshes take megabytes, and never change."""
    values = model_field(model, name)
    if not name.startswith("bvh_"):
        return values
    return values[: max((model.body_bvhadr + model.body_bvhnum).max(), 0)]


def _raise_if_refused(refusal: Any) -> None:
    if refusal:
        raise ValueError(ffi.string(refusal).decode(errors="replace"))


def _tiled(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.repeat(values[None], count, axis=0)
