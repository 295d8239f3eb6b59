"""The config groups' files, packaged and the user's own, and their composition by Hydra."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from envscale.conf.interpolation import escaped
from envscale.conf.schema import GROUPS
from envscale.conf.tree import Tree, dotted, map_text
from envscale.conf.yamlfile import parse_mapping, read_text
from envscale.errors import UsageError, unknown_name

PACKAGED = Path(__file__).parent
SUFFIXES = (".yaml", ".yml")
_HIDDEN = "$\0{"  # Hydra is shown no interpolation, since it would refuse the shell's ${#name}
_HYDRA_GROUPS = ("help", "hydra_help", "hydra_logging", "job_logging", "output")  # half its time

Choice = tuple[str, str]  # a group, and one of its options


class Library:
    """Every file that can be chosen. A user's file hides a packaged one of the same name."""

    def __init__(self, config_dirs: Sequence[Path | str] = ()) -> None:
        listed = filter(None, os.environ.get("ENVSCALE_CONFIG_DIR", "").split(os.pathsep))
        self.folders = [user_path(folder) for folder in [*config_dirs, *listed]]
        self.files = _files_in(PACKAGED)
        self.notices: list[str] = []
        self._hiding: set[Path] = set()
        for folder in reversed(self.folders):
            own = _files_in(folder)
            self._hiding |= {path for key, path in own.items() if self.files.get(key, path) != path}
            self.files |= own

    def options(self, group: str) -> list[str]:
        return sorted(option for each, option in self.files if each == group)

    def path(self, group: str, option: str) -> Path:
        if (group, option) not in self.files:
            refusal = unknown_name(group, option, self.options(group))
            if group == "env" and re.search(r"-v[0-9]|:", option):
                refusal += f" (an id goes in env.id={option[:200]!r})"
            raise UsageError(refusal)
        return self.files[group, option]

    def option_for(self, group: str, chosen: str) -> str:
        """A file's path may stand for its name. Its `defaults` may name the files beside it."""
        path = user_path(chosen).absolute()
        if path.suffix.lower() not in SUFFIXES + ((".xml",) if group == "hardware" else ()):
            self.path(group, chosen)
            return chosen
        if path.is_file():
            beside = {(group, each.stem): each for each in path.parent.glob(f"*{path.suffix}")}
            self.files = beside | self.files | {(group, path.stem): path}
        elif chosen != path.name or (group, path.stem) not in self.files:  # Hydra allows a suffix
            raise UsageError(f"{group}={chosen}: there is no such file")
        return path.stem

    def compose(self, choices: Sequence[Choice]) -> dict[Choice, Tree]:
        """Each file with its defaults list applied. All at once, since a call takes 30 ms."""
        packages = {f"file{number}": choice for number, choice in enumerate(choices)}
        defaults = [{f"{group}@{name}": option} for name, (group, option) in packages.items()]
        unused = [{f"override hydra/{group}": None} for group in _HYDRA_GROUPS]
        primary = {"defaults": ["_self_", *defaults, *unused]}
        sources = {"hydra": {"searchpath": ["envscale://"]}}
        ConfigStore.instance().store("envscale", primary | sources)
        _Source.library = self
        paths = [self.path(*choice) for choice in choices]
        where = " or ".join(str(path) for path in paths if not path.is_relative_to(PACKAGED))
        try:
            with hydra.initialize(version_base="1.3", config_path=None):
                composed = OmegaConf.to_container(hydra.compose("envscale"))
        except UsageError:
            raise
        except RecursionError:
            raise UsageError(f"{where}: a defaults list includes its own file") from None
        except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
            problem = str(error).strip().partition("\n")[0] or "its defaults list is not valid"
            raise UsageError(f"{where}: {problem.replace(_HIDDEN, '${')}") from None
        contents = map_text(lambda text: text.replace(_HIDDEN, "${"), composed)
        if strays := contents.keys() - packages.keys():
            raise UsageError(f"{where}: its defaults list puts {min(strays)} outside the group")
        return {choice: contents.get(name, {}) for name, choice in packages.items()}

    def read(self, group: str, option: str) -> Tree:
        """One file, as Hydra is to see it."""
        path = self.path(group, option)
        if path in self._hiding:
            self.notices.append(f"{group}={option} is your {path}, not the other of that name")
        if group == "method" and path.is_relative_to(PACKAGED):
            return {"name": option}  # the method reads its defaults; a cell holds what differs
        if path.suffix.lower() == ".xml":
            return {"name": escaped(option), "topology": escaped(str(path))}
        text = read_text(path)
        content = parse_mapping(text, path)
        if not content and group != "method":  # whose name says which it is
            raise UsageError(f"{path}: the {group} is empty")
        if group in ("experiment", "sweep"):
            return _with_choices_as_keys(dotted(content), group)
        if re.search(r"(?m)^#\s*@package\s+_global_", text) and {group, "slurm"} & content.keys():
            raise UsageError(f"{path}: only sweeps and experiments can be `@package _global_`")
        # An env that extends another gets its own label; a method that extends one is that method.
        if group in ("env", "hardware") or (group == "method" and "defaults" not in content):
            content.setdefault("name", escaped(option))
        if re.fullmatch(r"(?i)[^$~/].*\.xml", str(content.get("topology"))):
            content["topology"] = f"{escaped(str(path.parent))}/{content['topology']}"
        return content


class _Source(ConfigSource):
    """Serves a library to Hydra, whose own source would misread `time: 1:30:00`."""

    library: ClassVar[Library]

    @staticmethod
    def scheme() -> str:
        return "envscale"

    def load_config(self, config_path: str) -> ConfigResult:
        content = self.library.read(*_choice_at(config_path))
        config = OmegaConf.create(map_text(lambda text: text.replace("${", _HIDDEN), content))
        return ConfigResult(self.provider, self.full_path(), config, {"package": None})

    def is_group(self, config_path: str) -> bool:
        return config_path in GROUPS

    def is_config(self, config_path: str) -> bool:
        return _choice_at(config_path) in self.library.files

    def available(self) -> bool:
        return True

    def list(self, config_path: str, results_filter: Any) -> list[str]:
        return self.library.options(config_path)


Plugins.instance().register(_Source)


def user_path(text: str | Path) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UsageError(f"{str(text)[:200]}: there is no such user's home folder") from None


def _choice_at(config_path: str) -> Choice:
    group, _, option = config_path.removesuffix(".yaml").partition("/")
    return group, option


def _with_choices_as_keys(content: Tree, group: str) -> Tree:
    """`override /env: ant` among the defaults is `env: ant`, since here a group is an axis."""
    entries = content.pop("defaults", None) or []
    choices, defaults = {}, []
    for entry in entries if isinstance(entries, list) else [entries]:
        name = next(iter(entry)) if isinstance(entry, dict) and len(entry) == 1 else ""
        other = name.removeprefix("override ").removeprefix("/")
        if (other in GROUPS and other != group) or other.startswith("hydra/"):
            choices[other] = entry[name]
        else:
            defaults.append(entry)
    return choices | content | {"defaults": defaults}


def _files_in(folder: Path) -> dict[Choice, Path]:
    found: dict[Choice, Path] = {}
    for group in GROUPS:
        for path in sorted((folder / group).glob("[!.]*")):
            if path.suffix.lower() in SUFFIXES:
                other = found.setdefault((group, path.stem), path.absolute())
                if other.name != path.name:
                    raise UsageError(f"{other} and {path.name} have one name; remove one")
    if not found:
        problem = f"is not a folder with a YAML file in {'/, '.join(GROUPS)}/"
        raise UsageError(f"{folder}, of --config-dir or ENVSCALE_CONFIG_DIR, {problem}")
    return found
