"""The config groups, packaged and the user's own, composed by Hydra."""

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from envscale.conf.yamlfile import parse_mapping, read_text
from envscale.errors import UsageError, unknown_name

GROUPS = ("env", "hardware", "method", "site", "sweep")

_PACKAGED = Path(__file__).parent
_SUFFIXES = (".yaml", ".yml")
_CHOSEN = "_chosen"
_composing: ContextVar[tuple["Library", list[Any]]] = ContextVar("composing")


class Library:
    """Every file that can be chosen. A user's file hides a packaged one of the same name."""

    def __init__(self, user_folders: Sequence[Path] = ()) -> None:
        self.notices: list[str] = []
        self._files = _files_in(_PACKAGED)
        self._hidden: set[str] = set()
        for folder in reversed(user_folders):
            own = _files_in(folder.expanduser())
            if not own:
                groups = ", ".join(f"{group}/" for group in GROUPS)
                problem = f"has no YAML file in {groups}" if folder.is_dir() else "is not a folder"
                raise UsageError(f"--config-dir {folder} {problem}")
            self._hidden |= own.keys() & self._files.keys()
            self._files |= own

    def options(self, group: str) -> list[str]:
        prefix = f"{group}/"
        return sorted(name.removeprefix(prefix) for name in self._files if name.startswith(prefix))

    def path(self, group: str, option: str) -> Path:
        if f"{group}/{option}" not in self._files:
            refusal = unknown_name(group, option, self.options(group))
            if group == "env" and re.search(r"-v[0-9]|:", option):
                refusal += f" An id goes in env.id={option[:200]!r}"
            raise UsageError(refusal)
        return self._files[f"{group}/{option}"]

    def compose(self, choices: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
        """The content of each (group, option), its defaults list applied, in one composition."""
        paths = [self.path(group, option) for group, option in choices]
        defaults = [{f"{group}@c{n}": option} for n, (group, option) in enumerate(choices)]
        token = _composing.set((self, defaults))
        try:
            with hydra.initialize(version_base="1.3", config_path=None):
                composed = hydra.compose(_CHOSEN)
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            own = [str(path) for path in paths if not path.is_relative_to(_PACKAGED)]
            raise _refusal(error, " or ".join(own)) from None
        finally:
            _composing.reset(token)
        return [_resolved(composed[f"c{n}"], path) for n, path in enumerate(paths)]

    def has(self, name: str) -> bool:
        return name in self._files

    def load(self, name: str) -> dict[str, Any]:
        path = self._files[name]
        group, _, option = name.partition("/")
        if name in self._hidden:
            self._hidden.remove(name)
            self.notices.append(f"{group}={option} is your {path}, not the other of that name")
        content = parse_mapping(read_text(path), path)
        # An env that extends another gets its own label; a method that extends one is that method.
        if group in ("env", "hardware") or (group == "method" and "defaults" not in content):
            content.setdefault("name", option)
        topology = content.get("topology")
        if isinstance(topology, str) and topology.lower().endswith(".xml"):
            content["topology"] = str(path.parent / Path(topology).expanduser())
        return content


def _files_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for group in GROUPS:
        for path in sorted((folder / group).glob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES:
                other = found.setdefault(f"{group}/{path.stem}", path.absolute())
                if other.name != path.name:
                    raise UsageError(f"{other} and {path.name} have one name; remove one")
    return found


def _resolved(node: Any, path: Path) -> dict[str, Any]:
    try:
        content: Any = OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise _refusal(error, str(path)) from None
    return dict(content)


def _refusal(error: BaseException, where: str) -> UsageError:
    if isinstance(error, UsageError):
        return error
    if isinstance(error, RecursionError):
        return UsageError(f"{where}: a defaults list includes its own file")
    return UsageError(f"{where}: {str(error).strip().splitlines()[0]}")


def _escaped(value: Any) -> Any:
    """Only `${oc...}` and `${.key}` are OmegaConf's; `${HOME}` is the shell's, and is kept."""
    if isinstance(value, Mapping):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{(?!oc\.|\.)", r"\1\1\\${", value)
    return value


class _Source(ConfigSource):
    """Serves the library being composed to Hydra, through our own YAML reader."""

    @staticmethod
    def scheme() -> str:
        return "envscale"

    def load_config(self, config_path: str) -> ConfigResult:
        library, defaults = _composing.get()
        name = config_path.removesuffix(".yaml")
        content = {"defaults": defaults} if name == _CHOSEN else _escaped(library.load(name))
        return ConfigResult(
            self.provider, self.full_path(), OmegaConf.create(content), {"package": None}
        )

    def is_group(self, config_path: str) -> bool:
        return config_path in GROUPS

    def is_config(self, config_path: str) -> bool:
        name = config_path.removesuffix(".yaml")
        return name == _CHOSEN or _composing.get()[0].has(name)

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
