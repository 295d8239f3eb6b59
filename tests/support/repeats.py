"""One repeat of some cells, without a study around it."""

import tempfile
from pathlib import Path

from envscale.launcher.run.repeat import Node
from envscale.launcher.run.sets import run_set
from envscale.launcher.topology import detect


def run_together(cells, number=0, machine=None, folder=None, untried=(), **node):
    """`folder` is the repeat's, for a lone cell. `node` gives the other fields of Node."""
    with tempfile.TemporaryDirectory() as scratch:

        def folder_of(cell, number):
            return folder or Path(scratch, cell.id, str(number))

        repeats = [(cell, number) for cell in cells]
        return run_set(repeats, Node(machine or detect(), folder_of, **node), untried)


def run_repeat(cell, *arguments, **options):
    return run_together([cell], *arguments, **options)[0]
