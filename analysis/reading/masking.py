"""Masks for the secrets in what was stored with them: 0.1.0's files, and users' own tables."""

import codecs
import csv
import dataclasses
import io
import itertools
import json
from pathlib import Path

from envscale.analysis.cell import Cell
from envscale.analysis.reading.spreadsheet import as_text, read_sheet
from envscale.study.folder import MANIFEST
from envscale.study.masking import Secrets, may_hold_secret
from envscale.study.records import to_json


def mask_cell(cell: Cell) -> None:
    quoted = [cell.settings, cell.invocation, cell.reason, cell.causes, cell.recipe]
    if not may_hold_secret(to_json(quoted)):
        return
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


def masked_document(name: str, data: bytes) -> bytes:
    """A study's plan or a CSV table: the same bytes, unless it holds a secret."""
    if Path(name).name == MANIFEST:
        plan = json.loads(data)
        masked = Secrets(plan).masked(plan)
        return data if masked == plan else to_json(masked).encode()
    # The merged files of 0.1.0 may hold tables in UTF-16 or Windows-1252.
    encoding = "utf-16" if data.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8"
    text = data.decode(encoding, "surrogateescape")
    if not may_hold_secret(text):
        return data
    sheet = read_sheet(text)
    # A short secret is masked only under its column's name.
    named = (itertools.zip_longest(sheet.names, row, fillvalue="") for _, row in sheet.rows)
    rows = [[{column: field} for column, field in row] for row in named]
    secrets, output = Secrets(sheet.top[:-1], rows), io.StringIO()
    table = [*secrets.masked(sheet.top[:-1]), sheet.top[-1]]
    table += ([field for each in row for field in each.values()] for row in secrets.masked(rows))
    csv.writer(output, delimiter=sheet.separator).writerows(map(as_text, row) for row in table)
    return output.getvalue().encode(encoding, "surrogateescape") if secrets.used else data
