"""Tasks that are made of other tasks: with per-env arguments, and inside wrappers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envscale._native import ffi, lib
from envscale.errors import UnsupportedError
from envscale.pool.handle import check
from envscale.pool.task import InfoKey, Task
from envscale.tasks.builders.chains import Chains, Form
from envscale.tasks.builders.reading import Build
from envscale.tasks.comparing import first_difference, same
from envscale.tasks.resolving import Choice, family_module

MAX_VARIANTS = 1024  # each has its own model, and memory on every thread
_SHARED = (
    *("observation_space", "action_space", "info_keys", "masks_info", "max_episode_steps"),
    *("render_mode", "reward_dtype", "seed_limit", "state_version"),
)


def task_for(choices: Sequence[Choice], engine: str) -> Task:
    """One task in which env i is `choices[i]`."""
    variants, variant_of = _distinct(choices)
    first = variants[0]
    if len(variants) == 1:
        return first.create(engine)
    mix = getattr(family_module(first.entry), "mix", None) if engine == "native" else None
    for index, choice in enumerate(choices):
        if choice.entry.family != first.entry.family or not (mix or choice.entry is first.entry):
            raise UnsupportedError(
                f"env {index} is {choice.entry.id} and env 0 is {first.entry.id}, "
                "and one pool in C cannot have both"
            )
    if mix:
        is_round = variant_of == [index % len(variants) for index in range(len(choices))]
        task: Task = mix([(c.entry.id, c.kwargs) for c in (variants if is_round else choices)])
        return task
    return MixedTask([choice.create(engine) for choice in variants], variant_of)


class _Derived(Task):
    """Has the traits of `task`, unless it sets its own."""

    def __init__(self, task: Task) -> None:
        self.task = task
        for name in (*_SHARED, "metadata", "spec", "identity"):
            setattr(self, name, getattr(task, name))

    def reset_options(self, options: Mapping[str, Any]) -> Sequence[float]:
        return self.task.reset_options(options)


class MixedTask(_Derived):
    """One task of the registry, with other arguments in some envs."""

    def __init__(self, variants: Sequence[Task], variant_of: Sequence[int]) -> None:
        super().__init__(variants[0])
        self._variants, self._variant_of = variants, np.array(variant_of, np.int32)
        self.identity = " + ".join(dict.fromkeys(task.identity for task in variants))
        self._require_alike([{name: getattr(task, name) for name in _SHARED} for task in variants])

    def family(self, num_threads: int) -> Any:
        families = [_upgraded(task.family(num_threads))[0] for task in self._variants]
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

    def render_envs(self, ids: NDArray[np.int32], envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        tasks = (self._variants[variant] for variant in self._variant_of[ids])
        return tuple(
            task.render_envs(ids[row : row + 1], envs[row : row + 1])[0]
            for row, task in enumerate(tasks)
        )

    def upgrade_state(self, env: bytes, version: int) -> bytes:
        return self.task.upgrade_state(env, version)

    def close(self) -> None:
        for task in self._variants:
            task.close()

    def _require_alike(self, traits: Sequence[Mapping[str, Any]]) -> None:
        for variant, own in enumerate(traits):
            if name := first_difference(traits[0], own):
                index = np.argmax(self._variant_of == variant)
                raise UnsupportedError(f"env {index} differs from env 0 in {name}")


class WrappedTask(_Derived):
    """`task` inside those wrappers that run on the pool's threads."""

    def __init__(
        self, task: Task, builds: Sequence[Build], samples: Mapping[int, Any], num_threads: int
    ) -> None:
        super().__init__(task)
        inner = _upgraded(task.family(num_threads))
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
        self.finishes_observations = bool(chains.late_observations) or form != declared
        self.observation_space = build.observation_space
        if self.finishes_observations:
            self.observation_space = spaces.Box(0, 1, form.shape, form.dtype.type)
            self.last_observation = chains.reserve(declared.size)
        if not chains.action_calls:
            self.action_space = build.action_space

        self.info_keys = [*task.info_keys]
        for key in chains.early_statistics:
            kinds = {"r": np.float64, "l": np.int64, "t": np.float64}
            self.info_keys += [InfoKey(n, t, group=key, only_where="l") for n, t in kinds.items()]
        self._own_size = wrapped.env_size - -(-inner.env_size // 8) * 8
        names = ", ".join(layer.name for layer in chains.layers)
        self.identity = f"{task.identity} in {names} ({self._own_size} bytes)"

    def family(self, num_threads: int) -> Any:
        return ffi.new("es_family *", lib.es_wrapped_family(self.chains.wrapped))

    def adapt_info(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return self.task.adapt_info(*arguments, **keywords)

    def render_envs(self, ids: NDArray[np.int32], envs: NDArray[np.uint8]) -> tuple[Any, ...]:
        return self.task.render_envs(ids, np.ascontiguousarray(envs[:, : self._task_size]))

    def upgrade_state(self, env: bytes, version: int) -> bytes:
        inner = self.task.upgrade_state(env[: -self._own_size], version)
        return inner + bytes(-len(inner) % 8) + env[-self._own_size :]

    def close(self) -> None:
        self.task.close()


def with_time_limit(task: Task, build: Build) -> None:
    """Apply the builder's `TimeLimit`s, and give the task the builder's spec."""
    limits = [limit for limit in (task.max_episode_steps, build.time_limit) if limit]
    task.max_episode_steps = min(limits, default=None)
    if spec := build.spec or task.spec:
        task.spec = dataclasses.replace(spec, max_episode_steps=task.max_episode_steps)


def _distinct(choices: Sequence[Choice]) -> tuple[list[Choice], list[int]]:
    """Each different one, and which of those each env has."""
    variants: list[Choice] = []
    variant_of = []
    by_text: dict[str, list[int]] = {}
    for choice in choices:
        alike = by_text.setdefault(repr((choice.entry.id, choice.kwargs)), [])
        found = next((i for i in alike if same(variants[i].kwargs, choice.kwargs)), None)
        if found is None:
            if len(variants) == MAX_VARIANTS:
                raise UnsupportedError(f"at most {MAX_VARIANTS:,} sets of arguments run in C")
            alike.append(found := len(variants))
            variants.append(choice)
        variant_of.append(found)
    return variants, variant_of


def _upgraded(family: Any) -> Any:
    upgraded = ffi.new("es_family *")
    check(lib.es_family_upgrade(family, upgraded))
    return upgraded
