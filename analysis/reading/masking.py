"""Masks for the secrets in what was stored with them: 0.1.0's files, and users' own tables."""

import dataclasses
import json
from pathlib import Path

from envscale.analysis.cell import Cell
from envscale.study.folder import MANIFEST
from envscale.study.masking import Secrets, mask_of, may_hold_secret
from envscale.study.records import to_json


def mask_cell(cell: Cell) -> set[str]:
    """Returns the secrets that it had."""
    quoted = [cell.settings, cell.invocation, cell.reason, cell.causes, cell.recipe]
    if not may_hold_secret(to_json(quoted)):
        return set()
    secrets, command = Secrets(cell.settings, cell.invocation), cell.settings.get("command")
    cell.settings = secrets.masked(cell.settings)
    if isinstance(command, str):
        cell.settings["command"] = secrets.masked_command(command)
    cell.invocation = secrets.masked_command(cell.invocation)
    cell.recipe = secrets.masked(cell.recipe)
    cell.reason = secrets.masked_output(cell.reason)
    cell.causes = tuple(
        dataclasses.replace(cause, evidence=secrets.masked_output(cause.evidence))
        for cause in cell.causes
    )
    return secrets.used


def masked_document(name: str, data: bytes, found: set[str]) -> bytes:
    """A study's plan, or a CSV table in whose cells these secrets were `found`."""
    if Path(name).name == MANIFEST:
        plan = json.loads(data)
        masked = Secrets(plan).masked(plan)
        return data if masked == plan else to_json(masked).encode()
    for secret in sorted(found, key=len, reverse=True):
        for written in (secret, secret.replace('"', '""')):
            data = data.replace(written.encode(errors="replace"), mask_of(secret).encode())
    return data
