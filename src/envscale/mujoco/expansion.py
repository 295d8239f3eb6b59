"""Fields of the model that have a value for each env."""

import contextlib
import copy
import json
from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale._native import ffi
from envscale.errors import unknown_name
from envscale.mujoco import library
from envscale.mujoco.exact import tuning
from envscale.mujoco.exact.engine import Engine
from envscale.mujoco.places import model_field

Rows = dict[str, NDArray[Any]]  # by field, with a row for each of some envs

_POSITIVE = ("body_mass", "body_inertia", "geom_size", "site_size")  # where the model's value is
_NOT_NEGATIVE = (
    *("geom_friction", "jnt_stiffness", "tendon_stiffness", "tendon_damping"),
    *("dof_damping", "dof_armature", "dof_frictionloss"),
)
_SIGNED = ("actuator_gear", "actuator_gainprm", "actuator_biasprm", "opt.gravity")
FIELDS = (*_POSITIVE, *_NOT_NEGATIVE, *_SIGNED)
_MEAN_INERTIA = "stat.meaninertia"  # the one statistic that the physics reads
_MOST_ROWS = 128  # of fields, with all that derive from them
_SAVED_MARK = b"model1"


class Expansions:
    """The user writes to drafts. `commit` checks them, and only then does the engine see them."""

    def __init__(self, engine: Engine, num_envs: int, wait_for_steps: Callable[[], None]) -> None:
        self._engine, self._num_envs, self._wait_for_steps = engine, num_envs, wait_for_steps
        self._stock = engine.rules.model
        self._scratch = copy.copy(engine.model)
        self._data = mujoco.MjData(self._scratch)
        library.remove_default_timer()
        self._drafts: Rows = {}
        self._accepted: Rows = {}
        self._in_use: Rows = {}  # by the engine: the accepted values, and what derives from them
        engine.pointer.expansions = self._table = ffi.new("es_mujoco_expansion[]", _MOST_ROWS)

    def expand(self, name: str) -> NDArray[Any]:
        if name not in self._drafts:
            self._refuse_if_fixed(name)
            derived = self._derived_from(name)
            if name == "geom_size" and "geom_rbound" not in derived:
                raise ValueError("geom_size can differ between envs only on a newer MuJoCo")
            self._wait_for_steps()
            for field in (name, *derived):
                self._hand_to_engine(field)
            self._accepted[name] = _tiled(model_field(self._stock, name), self._num_envs)
            self._drafts[name] = self._accepted[name].copy()
        view = self._drafts[name].view(_FieldArray)
        view.field = name
        return view

    def commit(self) -> None:
        """Take up all changes to the drafts, or undo them all."""
        changed = [
            (draft != self._accepted[name]).reshape(self._num_envs, -1).any(axis=1)
            for name, draft in self._drafts.items()
            if not np.array_equal(draft, self._accepted[name])
        ]
        if not changed:
            return
        ids = np.flatnonzero(np.any(changed, axis=0))
        chosen = {name: draft[ids] for name, draft in self._drafts.items()}
        try:
            in_use = self._with_derived(chosen, ids)
        except ValueError as error:
            for name, draft in self._drafts.items():
                draft[:] = self._accepted[name]
            raise ValueError(f"{error}; all changes since the last set_const are undone") from None
        self._wait_for_steps()
        # Last the accepted values, so that the next call does it again after an interrupt.
        for table, rows in ((self._in_use, in_use), (self._accepted, chosen)):
            for name in rows:
                table[name][ids] = rows[name]

    def save(self, ids: NDArray[np.int32]) -> list[bytes]:
        """For each env: a mark, a line of JSON with the fields' names, and their values."""
        names = sorted(self._drafts)
        head = _SAVED_MARK + json.dumps(names).encode() + b"\n" if names else b""
        return [head + b"".join(self._accepted[name][i].tobytes() for name in names) for i in ids]

    def load(self, extras: list[bytes]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """As `Task.load_extras`. A field that a saved env lacks goes back to the model's value."""
        saved = [self._parse(extra) for extra in extras]
        for values in saved:
            self._check({name: value[None] for name, value in values.items()}, ["in the state"])
        for name in {name for values in saved for name in values}:
            self.expand(name)
        chosen = {
            name: np.array([values.get(name, model_field(self._stock, name)) for values in saved])
            for name in self._drafts
        }
        in_use = self._with_derived(chosen, ["in the state"] * len(saved))
        tables = ((self._drafts, chosen), (self._accepted, chosen), (self._in_use, in_use))
        return [(table[name], rows[name]) for table, rows in tables for name in rows]

    def write(self, model: mujoco.MjModel, env_id: int) -> None:
        """Give a copy of the stock model one env's values."""
        for name in self._drafts:
            set_model_field(model, name, self._accepted[name][env_id])
        if self._drafts:
            mujoco.mj_setConst(model, mujoco.MjData(model))
            library.remove_default_timer()

    def _refuse_if_fixed(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"expand takes a field's name, such as 'body_mass', not {name!r}")
        if name not in FIELDS:
            with contextlib.suppress(AttributeError):
                model_field(self._stock, name)
                raise ValueError(f"{name} cannot differ between envs; these can: {FIELDS}")
            raise ValueError(unknown_name("model field", name, FIELDS))
        if any(field == name for field, _ in self._engine.rules.needs.varied):
            raise ValueError(f"{name} cannot be expanded: this task draws it at a reset")

    def _derived_from(self, name: str) -> list[str]:
        """Found by trying, since what mj_setConst derives depends on the release."""
        template, trial = self._engine.model, copy.copy(self._engine.model)
        values = model_field(trial, name)
        values *= np.random.default_rng(0).uniform(1.1, 1.5, values.shape)
        values += 0 if name in _POSITIVE else 0.01
        self._set_const(trial)
        arrays = [each for each in dir(trial) if isinstance(getattr(trial, each), np.ndarray)]
        return [
            field
            for field in (*arrays, _MEAN_INERTIA)
            if not np.array_equal(model_field(trial, field), model_field(template, field))
        ]

    def _hand_to_engine(self, name: str) -> None:
        rows = self._in_use.get(name)
        if rows is None:
            rows = self._in_use[name] = _tiled(
                model_field(self._engine.model, name), self._num_envs
            )
        self._table[list(self._in_use).index(name)] = {
            "place": self._engine.locate(name),
            "size": rows[0].nbytes,
            "rows": ffi.cast("char *", rows.ctypes.data),
        }
        self._engine.pointer.expansion_count = len(self._in_use)

    def _with_derived(self, chosen: Rows, envs: Any) -> Rows:
        self._check(chosen, envs)
        template, model = self._engine.model, self._scratch
        defaults = {name: model_field(template, name) for name in self._in_use}
        rows = {name: _tiled(default, len(envs)) for name, default in defaults.items()}
        differs = np.zeros(len(envs), np.bool_)
        for name, values in chosen.items():
            differs |= (values != model_field(self._stock, name)).reshape(len(envs), -1).any(axis=1)
        with library.silenced_warnings():
            for row in np.flatnonzero(differs):
                for name in rows:
                    set_model_field(
                        model, name, chosen[name][row] if name in chosen else rows[name][row]
                    )
                try:
                    self._set_const(model)
                except mujoco.FatalError as error:
                    raise ValueError(
                        f"MuJoCo refuses the {', '.join(chosen)} of env {envs[row]}: {error}"
                    ) from None
                for name in rows:
                    rows[name][row] = model_field(model, name)
        return rows

    def _set_const(self, model: mujoco.MjModel) -> None:
        mujoco.mj_setConst(model, self._data)
        if model.npair and not self._stock.npair:  # the contacts that tuning.py listed
            geoms = model.pair_geom1, model.pair_geom2
            model.pair_friction[:] = tuning.pair_friction(model.geom_friction, *geoms)

    def _check(self, chosen: Rows, envs: Any) -> None:
        for name, values in chosen.items():
            faults = {"a finite number": ~np.isfinite(values)}
            if name in _POSITIVE:
                faults["above 0"] = (values <= 0) & (model_field(self._stock, name) > 0)
            if name not in _SIGNED:
                faults["at least 0"] = values < 0
            for wanted, is_faulty in faults.items():
                if is_faulty.any():
                    row, *index = np.argwhere(is_faulty)[0].tolist()
                    value = values[row][*index]
                    raise ValueError(
                        f"{name}{index} of env {envs[row]} must be {wanted}, not {value}"
                    )

    def _parse(self, extra: bytes) -> Mapping[str, NDArray[np.float64]]:
        if not extra:
            return {}
        head, _, body = extra.partition(b"\n")
        try:
            names = json.loads(head.removeprefix(_SAVED_MARK))
            if not has_model_values(head) or not set(names) <= set(FIELDS):
                raise ValueError
            defaults = [model_field(self._stock, name) for name in names]
            *parts, rest = np.split(
                np.frombuffer(body), np.cumsum([each.size for each in defaults])
            )
            if rest.size:
                raise ValueError
            shaped = [part.reshape(each.shape) for part, each in zip(parts, defaults, strict=True)]
        except (ValueError, TypeError, RecursionError):
            raise ValueError("the state is damaged: its envs are not of this task's size") from None
        return dict(zip(names, shaped, strict=True))


def has_model_values(extra: bytes) -> bool:
    return extra.startswith(_SAVED_MARK)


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


def _tiled(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.repeat(values[None], count, axis=0)


def set_model_field(model: mujoco.MjModel, name: str, values: Any) -> None:
    struct, _, member = name.rpartition(".")
    setattr(getattr(model, struct) if struct else model, member, values)
