"""One env, as a task's hooks see it: written once, over a backend that computes or records."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import mujoco
import numpy as np
from numpy.typing import NDArray

from envscale.errors import unknown_name
from envscale.mujoco.expansion import FIELDS as MODEL_FIELDS

Array = Any  # NumPy's, or the tracer's stand-in for one
Shape = tuple[int, ...]
Part = tuple[str, int]  # "geom" or "body", and its id
Hook = Literal["reset", "before_step", "after_step", "report"]  # the last for all that return

# What a task may write, beside MODEL_FIELDS. It stays until the next write or reset.
INPUTS = ("qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")
# What follows from positions and velocities alone.
KINEMATIC_OUTPUTS = (
    *("xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis"),
    *("geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cinert", "cvel"),
    *("subtree_com", "subtree_linvel", "subtree_angmom", "qfrc_bias", "qfrc_passive"),
    *("ten_length", "ten_velocity", "actuator_length", "actuator_velocity"),
)
# What needs forces too, and so is always of the last physics step.
DYNAMIC_OUTPUTS = ("qacc", "actuator_force", "qfrc_actuator", "qfrc_constraint", "cfrc_ext")
OUTPUTS = (*KINEMATIC_OUTPUTS, *DYNAMIC_OUTPUTS, "sensordata")
MAX_SIZE = 2**16  # of one memory, parameter, draw or set of rays

_DOF_FIELDS = ("qvel", "qacc", "qfrc_", "dof_")
_PREFIXES = {
    "body": ("body_",),
    "joint": ("jnt_", "dof_"),
    "geom": ("geom_",),
    "site": ("site_",),
    "actuator": ("actuator_",),
    "tendon": ("ten_", "tendon_"),
    "sensor": ("sensor", "sensor_"),
    "pair": ("pair_",),
}
_BARE_FIELDS = {  # which belong to a kind of part without its prefix
    "body": (
        *("xpos", "xquat", "xmat", "xipos", "ximat", "cinert", "cvel", "cfrc_ext", "xfrc_applied"),
        *("subtree_com", "subtree_linvel", "subtree_angmom", "mocap_pos", "mocap_quat"),
    ),
    "joint": (
        *("qpos", "qpos0", "qpos_spring", "qvel", "qacc", "xanchor", "xaxis"),
        *("qfrc_applied", "qfrc_actuator", "qfrc_bias", "qfrc_passive", "qfrc_constraint"),
    ),
    "actuator": ("ctrl",),
}


@dataclass(frozen=True)
class RayFilter:
    """Which geoms a ray can hit."""

    static_groups: tuple[int, ...]  # of the geoms that are fixed to the world
    moving_groups: tuple[int, ...]
    bodyexclude: int = -1


class Backend(Protocol):
    """Its arrays behave as NumPy's: a slice is a view, and a read-only one refuses a write."""

    def field(self, name: str, *, writable: bool) -> Array:
        """A view of "time", of INPUTS or OUTPUTS, or of a float64 field of this env's model."""

    def memory(self, name: str, shape: Shape) -> Array:
        """A view of values that are zero at each reset."""

    def parameter(self, name: str, default: NDArray[np.float64]) -> Array:
        """Read-only. Only `set_attr` and `set_state` change it."""

    def random(self, shape: Shape) -> Array:
        """`Generator.random`, of the env's PCG64."""

    def standard_normal(self, shape: Shape) -> Array:
        """`Generator.standard_normal`, of the same."""

    def touching(self, first: Part, second: Part | None) -> Array:
        """A bool: whether the last physics step had a contact of the two. None is anything."""

    def rays(self, pnt: Array, vec: Array, hits: RayFilter) -> Array:
        """`mj_ray` for each row of two (n, 3) arrays, with the geoms at the present `qpos`."""

    def frozen(self, value: Any) -> Array:
        """A read-only float64 copy of an array, a number, or nested lists of those."""

    def require_finite(self, value: Array, what: str) -> None:
        """Fail the env with "{what} is not finite"."""


@dataclass
class Declared:
    """What the hooks of one task have asked for so far."""

    memories: dict[str, Shape] = field(default_factory=dict)
    parameters: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # their defaults


class Env:
    """The fields of `MjData` and `MjModel` are its attributes, with MuJoCo's names and shapes."""

    model: mujoco.MjModel  # as loaded, for what no env changes: names, ranges, keyframes
    dt: float  # the seconds of a step
    _backend: Backend
    _declared: Declared
    _hook: Hook

    def __init__(
        self, model: mujoco.MjModel, substeps: int, backend: Backend, declared: Declared
    ) -> None:
        dt = model.opt.timestep * substeps
        vars(self).update(model=model, dt=dt, _backend=backend, _declared=declared, _hook="reset")

    # Fields

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._field(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        elif name in INPUTS or name in OUTPUTS or name == "time" or hasattr(self.model, name):
            self._field(name)[...] = value
        else:
            raise AttributeError(f"env has no field {name!r}: keep it in env.memory({name!r})")

    @property
    def opt(self) -> "Options":
        return Options(self)

    def _field(self, name: str) -> Array:
        if name in INPUTS or name == "time":
            return self._backend.field(name, writable=name != "time" and self._hook != "report")
        if name in OUTPUTS:
            self._require_physics(name)
            return self._backend.field(name, writable=False)
        try:
            values = operator.attrgetter(name)(self.model)
        except AttributeError:
            known = ("time", *INPUTS, *OUTPUTS, *MODEL_FIELDS, *filter(str.isalpha, dir(Env)))
            if hasattr(mujoco.MjData, name):
                raise AttributeError(
                    f"a task cannot read MjData's {name}: use a sensor, or env.touching"
                ) from None
            raise AttributeError(unknown_name("field", name, known)) from None
        if not isinstance(values, np.ndarray):
            return values
        # In reset, what mj_setConst derives would be of the last episode.
        if values.dtype == np.float64 and (name in MODEL_FIELDS or self._hook != "reset"):
            is_writable = name in MODEL_FIELDS and self._hook != "report"
            return self._backend.field(name, writable=is_writable)
        return read_only(values)

    def _require_physics(self, name: str) -> None:
        if self._hook == "reset":
            raise ValueError(
                f"{name} is not known in reset, since the physics comes after it: "
                "compute it from env.qpos, or read it in observe"
            )

    # Named views

    def body(self, *names: str | int) -> "Parts":
        return Parts(self, "body", names)

    def joint(self, *names: str | int) -> "Parts":
        return Parts(self, "joint", names)

    def geom(self, *names: str | int) -> "Parts":
        return Parts(self, "geom", names)

    def site(self, *names: str | int) -> "Parts":
        return Parts(self, "site", names)

    def actuator(self, *names: str | int) -> "Parts":
        return Parts(self, "actuator", names)

    def tendon(self, *names: str | int) -> "Parts":
        return Parts(self, "tendon", names)

    def sensor(self, *names: str | int) -> "Parts":
        return Parts(self, "sensor", names)

    def pair(self, *names: str | int) -> "Parts":
        return Parts(self, "pair", names)

    # What the env keeps

    def memory(self, name: str, shape: int | Sequence[int] | None = None) -> Array:
        """An array that lasts from step to step, and is zero at each reset.

        Its first use gives the shape, which is (1,) by default.
        """
        memories = self._declared.memories
        wanted = memories.get(name, (1,)) if shape is None else _shape(shape)
        if memories.setdefault(name, wanted) != wanted:
            raise ValueError(
                f"the memory {name!r} has the shape {memories[name]} from its first use, "
                f"not {wanted}"
            )
        return self._backend.memory(name, wanted)

    def parameter(self, name: str, default: Any) -> Array:
        """A number or an array that `envs.set_attr(name, ...)` changes, and a reset does not."""
        if not isinstance(name, str):
            raise TypeError(f"a parameter's name must be a string, not {name!r}")
        given = np.array(default, np.float64)
        if np.isnan(given).any():
            raise ValueError(f"the parameter {name!r} needs numbers as its default, not {default}")
        _shape(given.shape)
        first = self._declared.parameters.setdefault(name, given)
        if not np.array_equal(first, given):
            raise ValueError(f"the parameter {name!r} has two defaults: {first} and {given}")
        return self._backend.parameter(name, first)

    # Draws, with the arguments of NumPy's Generator

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
        low, high, shape = self._broadcast(low, high, size)
        return low + (high - low) * self._backend.random(shape)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        loc, scale, shape = self._broadcast(loc, scale, size)
        return loc + scale * self._backend.standard_normal(shape)

    def integers(self, low: Any, high: Any = None, size: Any = None) -> Array:
        """From `low` to below `high`, or from 0 to below `low`."""
        if high is None:
            low, high = 0, low
        low, high, shape = self._broadcast(low, high, size)
        return (low + np.floor((high - low) * self._backend.random(shape))).astype(np.int64)

    def _broadcast(self, first: Any, second: Any, size: Any) -> tuple[Array, Array, Shape]:
        first, second = self._backend.frozen(first), self._backend.frozen(second)
        shape = _shape(np.broadcast_shapes(first.shape, second.shape) if size is None else size)
        if np.broadcast_shapes(first.shape, second.shape, shape) != shape:
            raise ValueError(f"size={size} is too small for {first.shape} and {second.shape}")
        return first, second, shape

    # Contacts and rays

    def touching(self, parts: "Parts", others: "Parts | None" = None) -> Array:
        """For each of these geoms or bodies: whether it touches any of `others`, or anything."""
        self._require_physics("a contact")
        seconds = [None] if others is None else _touchable(others)
        flags = []
        for first in _touchable(parts):
            flag = self._backend.touching(first, seconds[0])
            for second in seconds[1:]:
                flag = flag | self._backend.touching(first, second)
            flags.append(flag)
        return np.stack(flags) if len(flags) > 1 else flags[0]

    def ray(
        self,
        pnt: Any,
        vec: Any,
        geomgroup: Any = None,
        flg_static: bool = True,
        bodyexclude: str | int = -1,
    ) -> Array:
        """`mj_ray`'s distance, or -1, for arrays of points and directions that broadcast."""
        groups = _groups(geomgroup)
        body = -1 if bodyexclude == -1 else self.model.body(bodyexclude).id
        return self._cast(pnt, vec, RayFilter(groups if flg_static else (), groups, body))

    def height_scan(
        self,
        part: "Parts",
        points: Any,
        geomgroup: Any = None,
        *,
        above: float = 2.0,
        reach: float = 10.0,
    ) -> Array:
        """How high a body, geom or site is over the static geoms at (x, y) points around it.

        The points turn with its heading. Rays start `above` it, and look `reach` below it.
        """
        points = self._backend.frozen(points)
        if not isinstance(part, Parts) or len(part._ids) != 1 or points.shape[-1:] != (2,):
            raise ValueError(
                "height_scan takes one part, such as env.body('trunk'), and points of shape (n, 2)"
            )
        position, matrix = part.xpos, part.xmat
        heading = np.arctan2(matrix[3], matrix[0])
        cos, sin, ahead, left = np.cos(heading), np.sin(heading), points[..., 0], points[..., 1]
        x = position[0] + (cos * ahead - sin * left)
        y = position[1] + (sin * ahead + cos * left)
        starts = np.stack([x, y, np.broadcast_to(position[2] + above, x.shape)], axis=-1)
        distances = self._cast(starts, [0, 0, -1], RayFilter(_groups(geomgroup), ()))
        return np.where(distances < 0, reach, np.minimum(distances - above, reach))

    def _cast(self, pnt: Any, vec: Any, hits: RayFilter) -> Array:
        pnt, vec = self._backend.frozen(pnt), self._backend.frozen(vec)
        if pnt.shape[-1:] != (3,) or vec.shape[-1:] != (3,):
            raise ValueError(f"rays need shapes that end in 3, not {pnt.shape} and {vec.shape}")
        shape = _shape(np.broadcast_shapes(pnt.shape[:-1], vec.shape[:-1]))
        pnt, vec = (np.broadcast_to(each, (*shape, 3)).reshape(-1, 3) for each in (pnt, vec))
        return self._backend.rays(pnt, vec, hits).reshape(shape)


class Options:
    """`MjModel.opt`"""

    _env: Env

    def __init__(self, env: Env) -> None:
        vars(self)["_env"] = env

    def __getattr__(self, name: str) -> Array:
        return self._env._field(f"opt.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if f"opt.{name}" not in MODEL_FIELDS:
            raise AttributeError(f"opt.{name} is the same for all envs: set it in __init__")
        getattr(self, name)[...] = value


class Parts:
    """One of MuJoCo's named views, of the data and the model at once: `.xpos`, `.mass`, `.data`.

    With several names it has a row for each, or for joints and sensors their values in a row.
    Those are a read-only copy: assign to the attribute to write them.
    """

    _env: Env
    _kind: str
    _ids: list[int]

    def __init__(self, env: Env, kind: str, names: Sequence[str | int]) -> None:
        if not names:
            raise TypeError(f"env.{kind}() needs a name")
        ids = [getattr(env.model, kind)(name).id for name in names]
        vars(self).update(_env=env, _kind=kind, _ids=ids)

    @property
    def id(self) -> Any:
        return self._ids[0] if len(self._ids) == 1 else np.array(self._ids)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        values, rows = self._locate(name)
        if not isinstance(rows, list):
            return values[rows]
        if values.dtype != np.float64:
            return read_only(values[rows])
        return self._env._backend.frozen(values[rows])

    def __setattr__(self, name: str, value: Any) -> None:
        values, rows = self._locate(name)
        values[rows] = value

    def _locate(self, name: str) -> tuple[Array, int | slice | list[int]]:
        whole = self._field_name(name)
        values = self._env._field(whole)
        spans = [self._span(whole, part) for part in self._ids]
        if len(spans) > 1:
            return values, [row for span in spans for row in span]
        is_flat = values.ndim == 1 or (whole.startswith("dof_") and len(spans[0]) > 1)
        return values, slice(spans[0].start, spans[0].stop) if is_flat else spans[0].start

    def _field_name(self, name: str) -> str:
        model = self._env.model
        for prefix in _PREFIXES[self._kind]:
            whole = prefix + name
            if whole in OUTPUTS or isinstance(getattr(model, whole, None), np.ndarray):
                return whole
        if name in _BARE_FIELDS.get(self._kind, ()):
            return name
        known = [
            whole.removeprefix(prefix)
            for prefix in _PREFIXES[self._kind]
            for whole in (*OUTPUTS, *dir(model))
            if whole.startswith(prefix)
        ]
        known += _BARE_FIELDS.get(self._kind, ())
        raise AttributeError(unknown_name(f"field of a {self._kind}", name, known))

    def _span(self, whole: str, part: int) -> range:
        """The part's rows of a field."""
        model = self._env.model
        if whole == "sensordata":
            return range(model.sensor_adr[part], model.sensor_adr[part] + model.sensor_dim[part])
        if whole.startswith("qpos"):
            return range(*[*model.jnt_qposadr, model.nq][part : part + 2])
        if whole.startswith(_DOF_FIELDS):
            return range(*[*model.jnt_dofadr, model.nv][part : part + 2])
        if whole.startswith("mocap_"):
            if model.body_mocapid[part] < 0:
                raise ValueError(f"{model.body(part).name!r} is not a mocap body")
            part = model.body_mocapid[part]
        return range(part, part + 1)


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    view = values.view()
    view.flags.writeable = False
    return view


def _shape(size: Any) -> Shape:
    shape = tuple(map(operator.index, size if isinstance(size, Sequence) else [size]))
    if any(length < 1 for length in shape) or np.prod(shape, dtype=float) > MAX_SIZE:
        raise ValueError(f"the shape {shape} must hold from 1 to {MAX_SIZE:,} values")
    return shape


def _groups(geomgroup: Any) -> tuple[int, ...]:
    is_chosen = np.ones(mujoco.mjNGROUP) if geomgroup is None else np.asarray(geomgroup)
    if is_chosen.shape != (mujoco.mjNGROUP,):
        raise ValueError(f"geomgroup must have a flag for each of the {mujoco.mjNGROUP} groups")
    return tuple(np.flatnonzero(is_chosen).tolist())


def _touchable(parts: Any) -> list[Part]:
    if not isinstance(parts, Parts) or parts._kind not in ("geom", "body"):
        raise TypeError("touching takes geoms or bodies, such as env.geom('foot', 'hand')")
    return [(parts._kind, part) for part in parts._ids]
