"""Defaults lists, applied by Hydra to the files of a library."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from envscale.conf.tree import Tree, map_text
from envscale.errors import UsageError

_CHOSEN = "_chosen"
_MASK = "$\0{"  # hides an interpolation until the overrides are in


class _Files(Protocol):
    files: dict[str, Any]

    def options(self, group: str) -> list[str]: ...

    def load(self, group: str, option: str) -> Tree: ...


_composing: ContextVar[tuple[_Files, list[Any]]] = ContextVar("composing")


def composed(library: _Files, choices: Sequence[tuple[str, str]]) -> list[Tree]:
    """All in one composition, since each takes a tenth of a second."""
    defaults = [{f"{group}@c{n}": option} for n, (group, option) in enumerate(choices)]
    token = _composing.set((library, defaults))
    where = " or ".join(str(library.files["/".join(choice)]) for choice in choices)
    try:
        with hydra.initialize(version_base="1.3", config_path=None):
            whole = OmegaConf.to_container(hydra.compose(_CHOSEN))
    except UsageError:
        raise
    except RecursionError:
        raise UsageError(f"{where}: a defaults list includes its own file") from None
    except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
        problem = str(error).strip().partition("\n")[0] or "its defaults list is not valid"
        raise UsageError(f"{where}: {problem.replace(_MASK, '${')}") from None
    finally:
        _composing.reset(token)
    contents = map_text(lambda text: text.replace(_MASK, "${"), whole)
    if strays := contents.keys() - {f"c{n}" for n in range(len(choices))}:
        raise UsageError(f"{where}: its defaults list puts keys outside the group: {min(strays)}")
    return [contents.get(f"c{n}", {}) for n in range(len(choices))]


class _Source(ConfigSource):
    """Serves the library being composed to Hydra, through our own YAML reader."""

    @staticmethod
    def scheme() -> str:
        return "envscale"

    def load_config(self, config_path: str) -> ConfigResult:
        library, defaults = _composing.get()
        group, _, option = config_path.removesuffix(".yaml").partition("/")
        content = {"defaults": defaults} if group == _CHOSEN else library.load(group, option)
        masked = OmegaConf.create(map_text(lambda text: text.replace("${", _MASK), content))
        return ConfigResult(self.provider, self.full_path(), masked, {"package": None})

    def is_group(self, config_path: str) -> bool:
        return bool(self.list(config_path, None))

    def is_config(self, config_path: str) -> bool:
        name = config_path.removesuffix(".yaml")
        return name == _CHOSEN or name in _composing.get()[0].files

    def available(self) -> bool:
        return True

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return _composing.get()[0].options(config_path)


class _SearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if _composing.get(None):  # leave any other use of Hydra in this process alone
            search_path.prepend("envscale", "envscale://")


Plugins.instance().register(_Source)
Plugins.instance().register(_SearchPath)
