"""Tasks that are made of other tasks: with per-env arguments, and inside wrappers."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.pool.arguments import EnvIds
from envscale.pool.envs import ArrayPairs, Envs
from envscale.pool.forwarding import INTERFACE, ForwardingTask
from envscale.pool.task import Task, episode_keys
from envscale.tasks.builders.chains import Chains, Form, Rows
from envscale.tasks.builders.layers import pack_moments, unpack_moments
from envscale.tasks.builders.python_wrappers import OuterWrappers
from envscale.tasks.builders.reading import Build
from envscale.tasks.comparing import first_difference

_KINDS_WITH = {
    "obs_rms": (lib.ES_WRAP_NORMALIZE_OBSERVATION,),
    "return_rms": (lib.ES_WRAP_NORMALIZE_REWARD,),
    "update_running_mean": (lib.ES_WRAP_NORMALIZE_OBSERVATION, lib.ES_WRAP_NORMALIZE_REWARD),
}


class MixedTask(ForwardingTask):
    """One task of the registry, with other arguments in some envs."""

    def __init__(self, variants: Sequence[Task], variant_of: Sequence[int]) -> None:
        super().__init__(variants[0])
        self._variants, self._variant_of = variants, np.array(variant_of, np.int32)
        identities = ((task.identity, *task.older_identities) for task in variants)
        self.identity, *self.older_identities = (
            " + ".join(dict.fromkeys(of_release)) for of_release in zip(*identities, strict=False)
        )
        self._require_alike(
            [{name: getattr(task, name) for name in INTERFACE} for task in variants]
        )

    def family(self, num_threads: int) -> Any:
        families = [task.family(num_threads)[0] for task in self._variants]
        self._require_alike([{"the size of its state": each.env_size} for each in families])
        self._fields = {
            "variants": ffi.new("es_family[]", families),
            "count": len(families),
            "variant_of": ffi.from_buffer("int32_t[]", self._variant_of),
            "scratch_size": -(-max(each.scratch_size for each in families) // 64) * 64,
            "spare_size": -(-max(each.spare_size for each in families) // 64) * 64,
        }
        self._mixed = ffi.new("es_mixed *", self._fields)
        return ffi.new("es_family *", lib.es_mixed_family(self._mixed))

    def render_envs(self, ids: EnvIds, envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        tasks = (self._variants[variant] for variant in self._variant_of[ids])
        return tuple(
            task.render_envs(ids[row : row + 1], envs[row : row + 1])[0]
            for row, task in enumerate(tasks)
        )

    def commit_hook(self) -> dict[str, Any]:
        return {}

    def attach(self, envs: Envs) -> None:
        for task in self._variants:
            task.attach(envs)

    def initialize(self, ids: EnvIds) -> None:
        for variant, task in enumerate(self._variants):
            task.initialize(ids[self._variant_of[ids] == variant])

    def expand(self, name: str) -> NoReturn:
        raise TypeError("expand() needs envs that share a model: give them all the same arguments")

    def load_extras(self, extras: list[bytes]) -> ArrayPairs:
        if any(extras):
            raise ValueError("the state has expanded fields, which need envs that share a model")
        return ()

    def forward(self, env_id: int, env: NDArray[np.uint8]) -> str | None:
        task: Task = self._variants[self._variant_of[env_id]]
        return task.forward(env_id, env)

    def get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        tasks = (self._variants[variant] for variant in self._variant_of[ids])
        return tuple(task.get_attr(name, ids[row : row + 1])[0] for row, task in enumerate(tasks))

    def set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        for variant, task in enumerate(self._variants):
            if (rows := np.flatnonzero(self._variant_of[ids] == variant)).size:
                task.set_attr(name, [values[row] for row in rows.tolist()], ids[rows])

    def physics_steps(self) -> tuple[int, int] | None:
        counts = [each for task in self._variants if (each := task.physics_steps())]
        if not counts:
            return None
        return sum(steps for steps, _ in counts), sum(fallback for _, fallback in counts)

    def close(self) -> None:
        for task in self._variants:
            task.close()

    def _require_alike(self, traits: Sequence[Mapping[str, Any]]) -> None:
        for variant, own in enumerate(traits):
            if name := first_difference(traits[0], own):
                index = np.argmax(self._variant_of == variant)
                raise UnsupportedError(f"env {index} differs from env 0 in {name}")


class WrappedTask(ForwardingTask):
    """`task` inside those wrappers that run on the pool's threads."""

    def __init__(
        self, task: Task, builds: Sequence[Build], samples: Mapping[int, Any], num_threads: int
    ) -> None:
        super().__init__(task)
        inner = task.family(num_threads)
        self._task_size = inner.env_size
        layers, seen = [build.layers for build in builds], Form.of(task.observation_space)
        self.chains = chains = Chains(layers, samples, seen, inner.env_size, inner.info_count)
        wrapped, build, form = chains.wrapped, builds[0], chains.observation_run.form
        wrapped.inner = inner[0]
        wrapped.time_limit = min(task.max_episode_steps or 0, 1 << 62)
        assert form is not None
        if chains.observation_run.chain.count:
            newest = chains.observation_run.chain.wrappers[chains.observation_run.chain.count - 1]
            is_stack = newest.kind == lib.ES_WRAP_STACK_FRAMES  # whose state is the observation
            wrapped.observation = newest.state if is_stack else chains.reserve(form.size)

        declared = Form.of(build.observation_space)
        final = [chains.observation_run, *chains.late_observations][-1].form
        if final.shape != declared.shape:
            raise ValueError(
                f"an observation has shape {final.shape}, but its space has {declared.shape}"
            )
        if not np.can_cast(final.dtype, declared.dtype, "same_kind"):
            raise UnsupportedError(
                f"an observation is {final.dtype}, which its space would cut to {declared.dtype}: "
                "give the wrapper its observation_space"
            )
        self._wrapper_types = build.wrapper_types
        self.observation_space = build.observation_space
        self._outer = None
        if chains.calls or chains.late_observations or form != declared:
            self.python_wrappers = self._outer = OuterWrappers(chains, build, task.action_space)
        if chains.late_observations or form != declared:
            self.observation_space = spaces.Box(0, 1, form.shape, form.dtype.type)
        if not chains.action_calls:
            self.action_space = build.action_space

        self.info_keys = [*task.info_keys]
        self.info_keys += [key for group in chains.early_statistics for key in episode_keys(group)]
        self.row_keys = ()
        names = ", ".join(layer.name for layer in chains.layers)
        own_size = wrapped.env_size - -(-inner.env_size // 8) * 8
        self.identity, *self.older_identities = (
            f"{each} in {names} ({own_size} bytes)"
            for each in (task.identity, *task.older_identities)
        )

    def family(self, num_threads: int) -> Any:
        return ffi.new("es_family *", lib.es_wrapped_family(self.chains.wrapped))

    def attach(self, envs: Envs) -> None:
        super().attach(envs)
        self._addresses = envs.addresses()
        if self._outer:
            self._outer.addresses = self._addresses

    def initialize(self, ids: EnvIds) -> None:
        self.inner.initialize(ids)
        self.chains.write_states(Rows(self._addresses, ids))

    def render_envs(self, ids: EnvIds, envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        return self.inner.render_envs(ids, np.ascontiguousarray(envs[:, : self._task_size]))

    def wrapper_types(self) -> list[type]:
        return list(self._wrapper_types)

    def get_attr(self, name: str, ids: EnvIds) -> tuple[Any, ...]:
        """The normalising wrappers' attributes are copies."""
        if (index := self._layer_with(name)) is None:
            return self.inner.get_attr(name, ids)
        moments, updates, _ = zip(*self._read_moments(index, ids), strict=True)
        return updates if name == "update_running_mean" else moments

    def set_attr(self, name: str, values: Sequence[Any], ids: EnvIds) -> None:
        if (index := self._layer_with(name)) is None:
            self.inner.set_attr(name, values, ids)
            return
        states = []
        for value, (old, updates, total) in zip(
            values, self._read_moments(index, ids), strict=True
        ):
            if name == "update_running_mean":
                states.append(pack_moments(old, bool(value), total))
            elif isinstance(value, RunningMeanStd) and np.shape(value.mean) == old.mean.shape:
                states.append(pack_moments(value, updates, total))
            else:
                raise TypeError(f"{name} must be a RunningMeanStd of shape {old.mean.shape}")
        rows = np.frombuffer(b"".join(states), np.uint8).reshape(len(ids), -1)
        assert rows.shape[1] == len(self.chains.layers[index].state)
        Rows(self._addresses, ids).write(self.chains.offsets[index], rows)

    def _layer_with(self, name: str) -> int | None:
        """The outermost, which is where Gymnasium finds an attribute."""
        kinds = _KINDS_WITH.get(name, ())
        layers = enumerate(self.chains.layers)
        return max((index for index, layer in layers if layer.kind in kinds), default=None)

    def _read_moments(self, index: int, ids: EnvIds) -> list[tuple[RunningMeanStd, bool, float]]:
        self.envs.wait()
        layer = self.chains.layers[index]
        form = Form(np.dtype(np.uint8), (len(layer.state),))
        states = Rows(self._addresses, ids).read(self.chains.offsets[index], form)
        return [unpack_moments(state, layer.settings.get("shape", ())) for state in states]
