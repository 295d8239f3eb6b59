"""Masks for the secrets in what was stored with them: 0.1.0's files, and users' own tables."""

import dataclasses
import json
from pathlib import Path

from envscale.analysis.cell import Cell
from envscale.study.folder import MANIFEST
from envscale.study.masking import Secrets, mask_of, may_hold_secret
from envscale.study.records import to_json


def masked_cell(cell: Cell, found: set[str]) -> Cell:
    """Adds its secrets to `found`."""
    texts = {"recipe": cell.recipe, "pooled_over": cell.pooled_over}
    quoted = [cell.invocation, cell.reason, cell.causes, *texts.values()]
    if not may_hold_secret(to_json([cell.settings, quoted])):
        return cell
    secrets = Secrets(cell.settings, cell.invocation)
    settings = secrets.masked(cell.settings)
    if isinstance(command := cell.settings.get("command"), str):
        settings["command"] = secrets.masked_command(command)
    invocation = secrets.masked_command(cell.invocation)
    texts = secrets.masked(texts)
    texts["reason"] = secrets.masked_output(cell.reason)
    causes = tuple(
        dataclasses.replace(cause, evidence=secrets.masked_output(cause.evidence))
        for cause in cell.causes
    )
    found |= secrets.used
    return dataclasses.replace(
        cell, settings=settings, invocation=invocation, causes=causes, **texts
    )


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
