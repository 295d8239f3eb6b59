"""Lets a task write `np.array([x, 1.0])`, `np.sum([x, y])` and `np.take(TABLE, index)`.

NumPy never asks a traced array about those calls, since it looks neither into lists nor at an
index. So while the hooks are traced, `np` in their modules is a proxy. It differs from NumPy only
in calls that hold a traced value, which no other thread can make.
"""

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from envscale.mujoco.language.tracing.array import call, holds_traced, lift

Namespace = dict[str, Any]

swapping = threading.RLock()


class _Function:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not holds_traced([args, [*kwargs.values()]]):
            return self._function(*args, **kwargs)
        if isinstance(self._function, np.ufunc):
            return self._function(*(lift(x) if holds_traced(x) else x for x in args), **kwargs)
        return call(self._function, args, kwargs)


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        if found is np.linalg:
            return _Module(found)
        return _Function(found) if callable(found) and not isinstance(found, type) else found


@contextlib.contextmanager
def numpy_proxied(task: object) -> Iterator[None]:
    with swapping:
        names = [
            (namespace, name)
            for namespace in _namespaces(task)
            for name, value in list(namespace.items())
            if value is np
        ]
        for namespace, name in names:
            namespace[name] = _Module(np)
        try:
            yield
        finally:
            for namespace, name in names:
                namespace[name] = np


def _namespaces(task: object) -> list[Namespace]:
    """Those of the task's methods, and of what they import from their package or from the user."""
    members = [value for owner in (task, *type(task).__mro__) for value in vars(owner).values()]
    pending = [value.__globals__ for value in members if inspect.isfunction(value)]
    pending = [namespace for namespace in pending if not _is_language(namespace)]
    packages = {namespace.get("__package__") for namespace in pending} - {None, ""}
    pending += filter(_is_users, map(_home, members))
    found: dict[int, Namespace] = {}
    while pending:
        if id(namespace := pending.pop()) in found:
            continue
        found[id(namespace)] = namespace
        for other in map(_home, list(namespace.values())):
            if other.get("__package__") in packages or _is_users(other):
                pending.append(other)
    return list(found.values())


def _home(value: object) -> Namespace:
    """Of a module, a function, or the methods of a class or an instance."""
    if type(value) is ModuleType:
        return vars(value)
    if type(value) is FunctionType:
        return value.__globals__
    kind: Any = value if issubclass(type(value), type) else type(value)
    return getattr(sys.modules.get(kind.__module__), "__dict__", {})


def _is_language(namespace: Namespace) -> bool:
    return str(namespace.get("__name__")).startswith("envscale.mujoco.language.")


def _is_users(namespace: Namespace) -> bool:
    path = namespace.get("__file__") or sys.prefix
    is_installed = path.startswith((sys.prefix, sys.base_prefix)) or "-packages" in path
    return not is_installed and str(namespace.get("__name__")).partition(".")[0] != "envscale"
