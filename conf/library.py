"""The config groups, packaged and the user's own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envscale.conf.tree import Tree, literal
from envscale.conf.yamlfile import parse_mapping, read_text
from envscale.errors import UsageError, unknown_name

GROUPS = ("env", "experiment", "hardware", "method", "site", "sweep")
FOLDERS_VARIABLE = "ENVSCALE_CONFIG_DIR"
SUFFIXES = (".yaml", ".yml")

PACKAGED = Path(__file__).parent
_GLOBAL = ("experiment", "sweep")  # their files hold top-level keys, as under `@package _global_`
_CHOICE = re.compile(rf"(?:override )?/?({'|'.join(GROUPS)})")


class Library:
    """Every file that can be chosen. A user's file hides a packaged one of the same name."""

    def __init__(self, user_folders: Sequence[Path] = ()) -> None:
        self.notices: list[str] = []
        self.files = _files_in(PACKAGED)
        self._hidden: set[str] = set()
        listed = filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep))
        folders = [("--config-dir", folder) for folder in user_folders]
        folders += [(FOLDERS_VARIABLE, Path(folder)) for folder in listed]
        self.folders = [user_path(folder) for _, folder in folders]
        for origin, folder in reversed(folders):
            own = _files_in(folder := user_path(folder))
            if not own:
                groups = ", ".join(f"{group}/" for group in GROUPS)
                problem = f"has no YAML file in {groups}" if folder.is_dir() else "is not a folder"
                raise UsageError(f"{origin} {folder} {problem}")
            self._hidden |= {name for name in own if self.files.get(name, own[name]) != own[name]}
            self.files |= own

    def options(self, group: str) -> list[str]:
        prefix = f"{group}/"
        return sorted(name.removeprefix(prefix) for name in self.files if name.startswith(prefix))

    def option_for(self, group: str, chosen: str) -> str:
        """A file's path may stand for its name. Its `defaults` may name the files beside it."""
        path = user_path(chosen).absolute()
        if path.suffix.lower() not in SUFFIXES:
            self.path(group, chosen)
            return chosen
        if not path.is_file():
            if f"{group}/{chosen[: -len(path.suffix)]}" in self.files:  # Hydra allows the suffix
                return chosen[: -len(path.suffix)]
            raise UsageError(f"{group}={chosen}: there is no such file")
        beside = {f"{group}/{each.stem}": each for each in path.parent.glob(f"*{path.suffix}")}
        self.files = beside | self.files | {f"{group}/{path.stem}": path}
        return path.stem

    def path(self, group: str, option: str) -> Path:
        if f"{group}/{option}" not in self.files:
            refusal = unknown_name(group, option, self.options(group))
            if group == "env" and re.search(r"-v[0-9]|:", option):
                refusal += f" (an id goes in env.id={option[:200]!r})"
            raise UsageError(refusal)
        return self.files[f"{group}/{option}"]

    def compose(self, choices: Sequence[tuple[str, str]]) -> list[Tree]:
        """The content of each (group, option), with its defaults list applied. Links are kept."""
        contents = {choice: self.load(*choice) for choice in choices}
        if derived := [choice for choice, content in contents.items() if "defaults" in content]:
            from envscale.conf.defaults import composed  # Hydra takes a moment to load

            contents |= zip(derived, composed(self, derived), strict=True)
        return [contents[choice] for choice in choices]

    def load(self, group: str, option: str) -> Tree:
        path = self.path(group, option)
        if (name := f"{group}/{option}") in self._hidden:
            self._hidden.remove(name)
            self.notices.append(f"{group}={option} is your {path}, not the other of that name")
        text = read_text(path)
        content = parse_mapping(text, path)
        if group in _GLOBAL:
            return _with_choices(flattened(content), group)
        if re.search(r"(?m)^#\s*@package\s+_global_", text) and {group, "slurm"} & content.keys():
            raise UsageError(f"{path}: only sweeps and experiments can be `@package _global_`")
        # An env that extends another gets its own label; a method that extends one is that method.
        if group in ("env", "hardware") or (group == "method" and "defaults" not in content):
            content.setdefault("name", literal(option))
        topology = content.get("topology")
        if isinstance(topology, str) and re.fullmatch(r"(?i)[^$~/].*\.xml", topology):
            content["topology"] = f"{literal(str(path.parent))}/{topology}"
        return content


def user_path(text: str | Path) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UsageError(f"{str(text)[:200]}: there is no such user's home folder") from None


def flattened(content: Tree, prefix: str = "") -> Tree:
    """A file may nest its keys or write them with dots. Deep down, a dot is part of a name."""
    flat: Tree = {}
    for name, value in content.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and value and (key.count(".") < 2 or "." not in "".join(value)):
            flat |= flattened(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def _with_choices(content: Tree, group: str) -> Tree:
    """`override /env: ant` among the defaults is `env: ant`, since here a group is an axis."""
    entries = content.pop("defaults", None) or []
    choices, others = {}, []
    for entry in entries if isinstance(entries, list) else [entries]:
        name = next(iter(entry)) if isinstance(entry, dict) and len(entry) == 1 else ""
        if (found := _CHOICE.fullmatch(name)) and found[1] != group:
            choices[found[1]] = entry[name]
        elif "hydra/" in name:
            choices[name.rpartition(" ")[2].lstrip("/")] = entry[name]  # refused like that override
        else:
            others.append(entry)
    return choices | content | ({"defaults": others} if set(map(str, others)) - {"_self_"} else {})


def _files_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for group in GROUPS:
        for path in sorted((folder / group).glob("[!.]*")):
            if path.suffix.lower() in SUFFIXES:
                other = found.setdefault(f"{group}/{path.stem}", path.absolute())
                if other.name != path.name:
                    raise UsageError(f"{other} and {path.name} have one name; remove one")
    return found
