"""The words that a user's program is given, and the mistakes that can be seen in them."""

import functools
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envscale.errors import UsageError, unknown_name
from envscale.study.spec import CellSpec, RankSpec

# Other braces are the program's: JSON, a shell's ${HOME}, a Hydra app's ${seed}.
_NAME = r"[A-Za-z_]\w*(?:\.[\w-]+)*"
_PLACEHOLDER = re.compile(rf"(?<!\$)\{{(?:(\{{{_NAME}\}})|({_NAME})([:!][^{{}}]*)?)\}}")
# What only a run knows, as a plan shows it.
_OF_A_RUN = {"repeat": 0, "rank": 0, "num_ranks": 1} | {
    name: name.upper() for name in ("folder", "checkpoints", "master_addr", "master_port")
}
_INTERPRETER = re.compile(r"python[0-9.]*|(ba|da|z)?sh")


@functools.lru_cache(maxsize=8)
def placeholders(command: tuple[str, ...]) -> frozenset[str]:
    matches = (found for word in command for found in _PLACEHOLDER.finditer(word))
    return frozenset(found[2] for found in matches if found[2] and not found[3])


def continues(cell: CellSpec) -> bool:
    """Whether its command names the folder that lasts through every attempt of a run."""
    in_a_shell = any("ENVSCALE_CHECKPOINTS" in word for word in cell.command)
    return in_a_shell or "checkpoints" in placeholders(cell.command)


def words_for(rank: RankSpec, number: int, ranks: int, **of_the_run: str) -> list[str]:
    """The counts are the rank's share of the cell's."""
    own = {"workers": rank.placement.workers, "num_envs": rank.num_envs}
    own |= {"batch_size": rank.batch_size, "repeat": rank.cell.first_repeat + rank.repeat}
    return _filled(rank.cell, **own, rank=number, num_ranks=ranks, **of_the_run)


def _filled(cell: CellSpec, **of_the_run: Any) -> list[str]:
    """The program's arguments. Each stays one, and a value is never searched for placeholders."""
    counts = ("workers", "num_envs", "batch_size", "nodes", "seed")
    values = {key: getattr(cell, key) for key in counts} | _OF_A_RUN | of_the_run
    values |= _dotted("params", cell.params) | _dotted("env.kwargs", cell.env.kwargs)
    values |= {"env.id": cell.env.id, "env.name": cell.env.label}

    def text_of(found: re.Match[str]) -> str:
        doubled, name, format_spec = found.groups()
        if doubled or (format_spec and name not in values):
            return doubled or found[0]
        if format_spec:
            raise UsageError(f"{found[0][:80]}: a placeholder takes no format; write {{{name}}}")
        if name not in values:
            known = sorted(values.keys() - {"params", "env.kwargs"})
            problem = unknown_name("placeholder", name, known)
            raise UsageError(f"{problem} ({{{found[0][:80]}}} gives the braces themselves)")
        value = values[name]
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    return [_PLACEHOLDER.sub(text_of, word) for word in cell.command]


def _dotted(key: str, value: Any) -> dict[str, Any]:
    values = {key: value}
    for name, item in value.items() if isinstance(value, Mapping) else ():
        values |= _dotted(f"{key}.{name}", item)
    return values


def check_command(cell: CellSpec, is_visible: bool) -> None:
    """`is_visible` is false where the nodes may have programs that this machine lacks."""
    words = _filled(cell)
    if any("\0" in word for word in words):
        raise UsageError("an argument cannot hold the character NUL")
    if cell.method.python or cell.pause:
        key = "pause" if cell.pause else "method.python"
        raise UsageError(f"{key} is for envs; a command runs as it is written")
    if is_visible:
        script = next((word for word in words[1:] if word not in ("-u", "-O")), "")
        _check_program(words[0], script if script.endswith((".py", ".sh")) else "", Path.cwd())


@functools.lru_cache(maxsize=64)
def _check_program(program: str, script: str, directory: Path) -> None:
    if shutil.which(program) is None:
        hint = "; give each argument as a word of its own" if " " in program else ""
        raise UsageError(
            f"cannot run {program[:200]!r}: it is not on the PATH, or not executable{hint}"
        )
    if _INTERPRETER.fullmatch(Path(program).name) and not (directory / script).exists():
        raise UsageError(f"cannot run {script[:200]!r}: there is no such file in {directory}")
