"""The checkpoint: tensors and plain data, which PyTorch reads without running code."""

import io
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from envscale.errors import UsageError
from envscale.system.files import write_whole
from envscale.train.networks import Agent, Architecture, Policy
from envscale.train.spaces import Actions, Part

NAME, POLICY_NAME = "checkpoint.pt", "policy.pt2"
VERSION = 1
_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.PickleError, RuntimeError, ValueError, EOFError)


def write(out: Path, state: dict[str, Any]) -> None:
    torch.save({"version": VERSION, **state}, buffer := io.BytesIO())
    write_whole(out / NAME, buffer.getvalue())


def read(out: Path) -> dict[str, Any]:
    path = out / NAME
    stream = io.BytesIO(path.read_bytes())
    try:
        is_whole = zipfile.ZipFile(stream).testzip() is None  # PyTorch skips the checksums
        stream.seek(0)
        state = torch.load(stream, weights_only=True) if is_whole else None
    except _DAMAGE:
        state = None
    if not isinstance(state, dict) or not {"version", "architecture"} <= state.keys():
        raise UsageError(f"{path} is damaged, or no checkpoint of envscale's; give another out")
    if state["version"] != VERSION:
        raise UsageError(f"{path} has the format version {state['version']}; upgrade envscale")
    return state


def read_policy(out: Path) -> Policy:
    state = read(out)
    plain = state["architecture"]
    actor, critic = (
        [Part(**each) for each in plain[key]] for key in ("actor_parts", "critic_parts")
    )
    actions = Actions(**plain["actions"])
    with torch.random.fork_rng(devices=[]):  # the first weights' draws are not the caller's
        agent = Agent(Architecture(actor, critic, actions, plain["hidden"], plain["activation"]))
    agent.load_state_dict(state["agent"])
    return agent.policy


def export_policy(out: Path) -> None:
    """The checkpoint's policy as a program for `torch.export.load`, which needs no envscale."""
    policy = read_policy(out)
    width = sum(part.width for part in policy.parts)
    rows = torch.zeros(2, width, dtype=torch.uint8 if policy.sees_image else torch.float32)
    program = torch.export.export(policy, (rows,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, buffer := io.BytesIO())
    write_whole(out / POLICY_NAME, buffer.getvalue())
